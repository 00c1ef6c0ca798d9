//! The part of the profiler that only CUDA has: the log that graph replays write to.

mod calibration;
mod replay_log;
mod replay_slots;
mod ring;

pub use calibration::Calibration;
pub use replay_log::ReplayLog;
pub use replay_slots::Site;
pub use ring::LogEntry;
