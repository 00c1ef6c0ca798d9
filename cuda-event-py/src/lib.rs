//! The extension module `cuda_event._native`. Its names are documented in `_native.pyi`, where
//! editors show them. A class keeps a one-line summary here, for `help()`.
//!
//! No thread that Rust starts ever takes the GIL. Such threads reach an event loop through a file
//! descriptor (`wakeups`), and Python threads through a channel (`keep_alive`, `profiler::subscription`).

#![expect(missing_debug_implementations, reason = "no Rust code uses these types")]

mod benchmark;
mod completion;
mod context;
mod counter;
mod detached;
mod device;
mod error;
mod event;
mod keep_alive;
mod loop_timer;
mod marker;
mod per_thread;
mod profiler;
mod python_call;
mod seconds;
mod stream;
mod timer;
mod wakeups;
mod wrap;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        benchmark::{
            measure, measure_in_turn,
            results::{Comparison, Measurement, Ratio},
        },
        completion::{Completion, clear_broken_waits, stream_wait, wait_all, wait_any},
        counter::{CounterReader, CounterWriter},
        event::Event,
        keep_alive::next_released,
        marker::{Marker, mark},
        per_thread::{PerThreadStream, per_thread_stream},
        profiler::{
            Profiler, Track,
            profile::{Collected, Running},
            scope::Scope,
            stall::Stall,
            subscription::Subscription,
            waypoint::Waypoint,
        },
        timer::Timer,
        wakeups::{PendingWait, Wakeups},
        wrap::wrap,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
