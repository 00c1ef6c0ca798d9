//! Lengths of time as arguments.

use crate::error::unless_interrupt;
use crate::python_call::call;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use std::time::Duration;

/// A number of seconds or a `timedelta`. A negative one is zero, as a deadline's remainder can be.
#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

impl FromPyObject<'_, '_> for Seconds {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let seconds = given.extract().or_else(|_| {
            call(&given.getattr(intern!(given.py(), "total_seconds"))?, ())?.extract()
        });
        let seconds: f64 = unless_interrupt(given.py(), seconds)?.ok_or_else(|| {
            PyTypeError::new_err(format!("expected seconds or a timedelta, not {:?}", *given))
        })?;
        if seconds.is_nan() {
            return Err(PyValueError::new_err("a number of seconds cannot be NaN"));
        }
        Ok(Self(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)))
    }
}
