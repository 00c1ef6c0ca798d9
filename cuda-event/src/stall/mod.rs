//! What every watchdog needs: a clock that stops with the process, and reports that read alike.
//!
//! The [`Profiler`](crate::Profiler) and the `cuda-event run` command are built on it.
//!
//! ```
//! use cuda_event::internal::Watch;
//! use std::time::Duration;
//!
//! let mut watch = Watch::new(Duration::from_millis(20));
//! while watch.tick() < watch.limit() {
//!     std::thread::sleep(watch.period());
//! }
//! let report = watch.report("stall: no request has finished").list("waiting", ["a", "b"]);
//! assert!(report.to_string().ends_with("no request has finished\n  waiting:\n    a\n    b"));
//! report.print();
//! ```

mod report;
mod watch;

pub use report::Report;
pub use watch::Watch;
