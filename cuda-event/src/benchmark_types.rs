//! The less common types of the [`Benchmark`](crate::Benchmark).

pub use crate::timing::{Comparison, Ratio, Verdict, Warning};
