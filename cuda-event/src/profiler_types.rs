//! The less common types of the [`Profiler`](crate::Profiler).

pub use crate::profiler::{Running, ScopeThread, Stall, StallCause, StallWatch, Subscription};
