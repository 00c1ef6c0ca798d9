//! The third stage: asks how far each stream and replay has got, and makes spans.

mod device;
mod findings;
mod host_bound;
mod lane;
mod open_scopes;
mod progress;
mod replay;
mod replays;
mod stream;
mod track_history;

pub use device::{DeviceProgress, Fault};
pub use lane::Lane;
pub use progress::Progress;
pub use track_history::Finished;
