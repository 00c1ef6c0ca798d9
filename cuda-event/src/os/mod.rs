//! What the crate needs of the operating system: threads, time, locks, and notice of a `fork`.

#[cfg(target_os = "linux")]
mod affinity;
pub mod alarm;
#[cfg(target_os = "linux")]
mod busy_core;
pub mod cache;
pub mod clock;
pub mod crowding;
pub mod fork;
pub mod lock;
pub mod shards;
mod stay_loaded;
pub mod threads;
pub mod timer_slack;
