//! What a wrapper does before and after the driver's own call.

mod delays;
mod effect;
mod storage;
mod this_thread;

pub use effect::{Effect, Request, or_default};
pub use this_thread::wrap;
