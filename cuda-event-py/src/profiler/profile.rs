//! What a profiler has collected.

use crate::error::Exception;
use crate::python_call::Function;
use cuda_event::profiler_types;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::collections::BTreeMap;

/// Makes a `cuda_event.Profile`, which is written in Python so that it can be pickled.
pub fn to_python(py: Python<'_>, profile: cuda_event::Profile) -> PyResult<Bound<'_, PyAny>> {
    static PROFILE: Function = Function::new("cuda_event._profile", "Profile");
    PROFILE.call(py, (Collected(profile),))
}

/// The fields of a `cuda_event.Span`, in order.
type SpanFields<'a> =
    (&'a str, Option<&'a str>, u64, Option<u64>, BTreeMap<&'a str, &'a str>, f64, f64, bool);

pub fn span_fields(span: &cuda_event::Span) -> SpanFields<'_> {
    let [start, duration] = [span.start(), span.duration()].map(|time| time.as_secs_f64());
    let args = span.args().collect();
    (span.name(), span.track(), span.id(), span.parent(), args, start, duration, span.is_replayed())
}

/// What a `Profile` reads its data from, until it is pickled.
#[pyclass(frozen, module = "cuda_event")]
pub struct Collected(cuda_event::Profile);

#[pymethods]
impl Collected {
    fn spans(&self) -> Vec<SpanFields<'_>> {
        self.0.spans().iter().map(span_fields).collect()
    }

    fn summary(&self) -> Vec<(&str, bool, u64, f64)> {
        let rows = self.0.summary().iter();
        rows.map(|row| (row.name(), row.on_device(), row.count(), row.total().as_secs_f64()))
            .collect()
    }

    fn percentile(&self, row: usize, percent: f64) -> f64 {
        self.0.summary()[row].percentile(percent).as_secs_f64()
    }

    fn counts(&self) -> (u64, usize) {
        (self.0.dropped(), self.0.pending())
    }

    fn error(&self) -> Option<PyErr> {
        self.0.error().map(|error| Exception::from(error.clone()).into())
    }

    fn table(&self) -> String {
        self.0.to_string()
    }

    fn trace<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let mut json = Vec::new();
        py.detach(|| self.0.write_chrome_trace(&mut json))?;
        Ok(PyBytes::new(py, &json))
    }
}

/// A scope that has started on the device and not ended.
#[pyclass(frozen, module = "cuda_event")]
pub struct Running(pub profiler_types::Running);

#[pymethods]
impl Running {
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn track(&self) -> &str {
        self.0.track()
    }

    #[getter]
    fn age(&self) -> f64 {
        self.0.age().as_secs_f64()
    }

    fn __repr__(&self) -> String {
        format!("<Running {}>", self.0)
    }
}
