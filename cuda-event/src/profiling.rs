//! The less common types of the [`Profiler`](crate::Profiler).

pub use crate::timing::{Running, Subscription, TrackSummary};
