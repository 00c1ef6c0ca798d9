//! The report of a stall or a fault.

use super::profile::Running;
use crate::error::Exception;
use cuda_event::profiler_types::{self, StallCause};
use pyo3::prelude::*;

/// What `Profiler.on_stall` found. `str` gives the whole report.
#[pyclass(frozen, str = "{0}", module = "cuda_event")]
pub struct Stall(pub profiler_types::Stall);

#[pymethods]
impl Stall {
    /// "LongScope" or "NoProgress" if the device is stuck, "StuckHost", "StuckHostOrDevice",
    /// "Silence", "Fault", or "Ended" for a stall that has come right.
    #[getter]
    fn cause(&self) -> String {
        format!("{:?}", self.0.cause()).chars().take_while(char::is_ascii_alphabetic).collect()
    }

    /// The `native_id` of the thread that may be stuck, if the host may be to blame.
    #[getter]
    fn thread_id(&self) -> Option<u32> {
        self.0.thread_number()
    }

    /// The track's name. A fault or a silence may have none.
    #[getter]
    fn track(&self) -> Option<&str> {
        self.0.track()
    }

    /// The innermost scope that is stuck, or that was running at a fault, if any.
    #[getter]
    fn scope(&self) -> Option<Running> {
        self.0.scope().cloned().map(Running)
    }

    /// The names of the scopes that were queued there and had not started.
    #[getter]
    fn waiting(&self) -> Vec<&str> {
        self.0.waiting().collect()
    }

    /// The device's fault, if that is the cause.
    #[getter]
    fn error(&self) -> Option<PyErr> {
        let StallCause::Fault(error) = self.0.cause() else { return None };
        Some(Exception::from(error.clone()).into())
    }
}
