//! Measures what a closure's work costs the device, without the host's delays.
//!
//! Before each call come the user's setup and a kernel of ours, which empties the cache or only
//! keeps the calls apart. A `Batch` is timed with the calls and without them, and a sample is the
//! difference. A `Sampler` does the timing, behind a held stream. A `Series` warms one closure up,
//! sizes its batch, and falls back to plainer methods if the closure cannot be held. A `Comparison`
//! samples several series in turn. `tuning` has what differs when an autotuner is the caller.

mod batch;
mod builder;
mod comparison;
mod cuda;
mod hooks;
mod measurement;
mod noise;
mod other_work;
mod ratio;
mod sampler;
mod series;
mod settings;
mod text;
mod tuning;
mod warning;

pub use builder::{Benchmark, for_tuning};
pub use comparison::Comparison;
pub use hooks::Replay;
pub use measurement::{Measurement, Method};
pub use noise::Stop;
pub use ratio::{Ratio, Verdict};
pub use warning::Warning;
