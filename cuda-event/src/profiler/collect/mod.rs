//! The fourth stage: a thread runs rounds of collection, and keeps the spans in a bounded store.

mod collector;
mod hook;
mod pipeline;
mod store;

pub use collector::Collector;
pub use hook::{Hook, HookCounts};
pub use pipeline::{Pipeline, Round};
pub use store::Collected;
