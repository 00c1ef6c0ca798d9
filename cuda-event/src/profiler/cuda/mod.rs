//! The part of the profiler that only CUDA has: the log that graph replays write to, and the ways to
//! mark and ask about a track's stream.

mod calibration;
mod idle_question;
mod probe;
mod replay_log;
mod replay_slots;
mod ring;

pub use calibration::Calibration;
pub use idle_question::IdleQuestion;
pub use probe::{Probe, Probes};
pub use replay_log::ReplayLog;
pub use replay_slots::Site;
pub use ring::LogEntry;
