//! The less common types of the [`Profiler`](crate::Profiler).

pub use crate::timing::{Running, Stall, StallCause, Subscription, TrackSummary};
