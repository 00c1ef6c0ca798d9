//! The less common types of the [`Benchmark`](crate::Benchmark).

pub use crate::benchmark::{Comparison, Ratio, Replay, Verdict, Warning};
