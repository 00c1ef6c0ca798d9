//! Turns the crate's errors into `cuda_event.Error`.

use cuda_event::{ErrorCode, ErrorKind};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::import_exception!(cuda_event._errors, Error);

pub type Result<T, E = Exception> = std::result::Result<T, E>;

/// Lets `?` take both the crate's errors and Python's. Making one does not need the GIL.
#[derive(Debug)]
pub struct Exception(PyErr);

/// An error of the binding's own, worded as the crate's are.
pub fn refusal(kind: ErrorKind, call: &'static str, advice: &str) -> Exception {
    exception(format!("{call} failed: {advice}"), kind, call, None)
}

/// Turns a failure into `None`, unless it is one like `KeyboardInterrupt`, which must get through.
pub fn unless_interrupt<T>(
    py: Python<'_>,
    result: Result<T, impl Into<PyErr>>,
) -> PyResult<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(None),
        result => result.map(Some),
    }
}

fn exception(text: String, kind: ErrorKind, call: &'static str, code: Option<u32>) -> Exception {
    Exception(Error::new_err((text, kind.name(), call, code)))
}

impl From<cuda_event::Error> for Exception {
    fn from(error: cuda_event::Error) -> Self {
        let code = match error.code() {
            Some(ErrorCode::Driver(code)) => Some(code),
            _ => None,
        };
        exception(error.to_string(), error.kind(), error.call(), code)
    }
}

impl From<PyErr> for Exception {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> Self {
        exception.0
    }
}
