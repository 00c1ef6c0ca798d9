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

/// Whether the device may get past the kernel at fault, and stop only in the next. An H100 and an
/// H200 each did so now and then for a misaligned store at the end of a kernel.
pub fn can_show_late(fault: crate::sys::CUresult) -> bool {
    fault == crate::sys::CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
}
