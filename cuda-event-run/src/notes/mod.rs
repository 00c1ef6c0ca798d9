//! What the wrappers note, so that the watchdog can explain a hang without calling the driver.
//!
//! No lock here is held across a driver call.

pub mod events;
pub mod launches;
mod shards;
pub mod threads;

pub use shards::lock;
