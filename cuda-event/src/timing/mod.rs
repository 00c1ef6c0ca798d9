//! The timer, the benchmark and the profiler, on either back end.

mod benchmark;
mod interval;
mod profiler;
mod timer;

pub use benchmark::{Benchmark, Comparison, Measurement, Method, Ratio, Stop, Verdict, Warning};
pub use profiler::{
    HostScope, Profile, Profiler, Running, Scope, ScopeEnd, Span, Stall, StallCause, Subscription,
    Summary, Track, TrackSummary,
};
pub use timer::{Timeline, Timing, TimingFuture};
