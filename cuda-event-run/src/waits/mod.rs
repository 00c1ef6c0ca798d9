//! The cheap waits that come before the driver's own.

mod cancellation;
mod context_events;
pub mod hand_over;
pub mod totals;
mod waiter;

pub use context_events::{forget_context, with_context_event};
pub use waiter::ThreadWaiter;
