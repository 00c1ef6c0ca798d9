//! The report of a stall or a fault.

use super::profile::Running;
use crate::error::Exception;
use cuda_event::profiler_types::{self, StallCause};
use pyo3::prelude::*;

/// A hang or a fault that `Profiler.on_stall` found.
#[pyclass(frozen, str = "{0}", module = "cuda_event")]
pub struct Stall(pub profiler_types::Stall);

#[pymethods]
impl Stall {
    #[getter]
    fn cause(&self) -> &str {
        self.0.cause().name()
    }

    #[getter]
    fn thread_id(&self) -> Option<u32> {
        self.0.thread_number()
    }

    #[getter]
    fn track(&self) -> Option<&str> {
        self.0.track()
    }

    #[getter]
    fn scope(&self) -> Option<Running> {
        self.0.scope().cloned().map(Running)
    }

    #[getter]
    fn waiting(&self) -> Vec<&str> {
        self.0.waiting().collect()
    }

    #[getter]
    fn error(&self) -> Option<PyErr> {
        let StallCause::Fault(error) = self.0.cause() else { return None };
        Some(Exception::from(error.clone()).into())
    }
}
