//! The cheap waits that come before the driver's own.

mod listed;
pub mod overtaking;
pub mod totals;
mod waiter;

pub use listed::Subject;
pub use waiter::ThreadWaiter;
