//! What a profiler has collected.

use super::spans;
use crate::error::Exception;
use crate::python_call::Function;
use cuda_event::profiler_types;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Makes a `cuda_event.Profile`, which must be a plain Python class for the first pickles to open.
pub fn to_python(py: Python<'_>, profile: cuda_event::Profile) -> PyResult<Bound<'_, PyAny>> {
    static PROFILE: Function = Function::new("cuda_event._profile", "Profile");
    PROFILE.call(py, (Collected(profile),))
}

/// The fields of a `cuda_event.Summary`, in order.
type SummaryFields<'a> = (&'a str, bool, u64, f64, Option<f64>, Option<f64>, bool, u64);

fn summary_fields(row: &cuda_event::Summary) -> SummaryFields<'_> {
    let [host_bound, host_mean] = [row.host_bound(), row.host_mean()].map(seconds);
    let total = row.total().as_secs_f64();
    (
        row.name(),
        row.on_device(),
        row.count(),
        total,
        host_bound,
        host_mean,
        row.is_sampled(),
        row.missed(),
    )
}

fn seconds(time: Option<Duration>) -> Option<f64> {
    time.as_ref().map(Duration::as_secs_f64)
}

/// The data of a `Profile`.
#[pyclass(frozen, module = "cuda_event")]
pub struct Collected(cuda_event::Profile);

#[pymethods]
impl Collected {
    #[new]
    fn load(py: Python<'_>, saved: &[u8]) -> PyResult<Self> {
        let loaded = py.detach(|| cuda_event::Profile::load(saved));
        loaded.map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn save(&self, py: Python<'_>) -> io::Result<Vec<u8>> {
        let mut saved = Vec::new();
        py.detach(|| self.0.save(&mut saved)).map(|()| saved)
    }

    fn summary_alone(&self) -> Self {
        Self(cuda_event::internal::summary_alone(&self.0))
    }

    fn spans<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        spans::objects(py, self.0.spans())
    }

    fn records<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        spans::records(py, self.0.spans())
    }

    fn holders(&self) -> BTreeMap<u64, Option<u64>> {
        spans::with_holders(self.0.spans()).map(|(span, holder)| (span.id(), holder)).collect()
    }

    fn summary(&self) -> Vec<SummaryFields<'_>> {
        self.0.summary().iter().map(summary_fields).collect()
    }

    fn missed(&self) -> BTreeMap<(&str, &str), u64> {
        self.0.missed().map(|(name, reason, count)| ((name, reason), count)).collect()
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

    fn write_trace(&self, py: Python<'_>, path: PathBuf, name: Option<&str>) -> PyResult<()> {
        write_file(py, &path, |file| match name {
            Some(name) => self.0.clone().with_process_name(name).write_chrome_trace(file),
            None => self.0.write_chrome_trace(file),
        })
    }

    #[staticmethod]
    fn write_joint_trace(
        py: Python<'_>,
        path: PathBuf,
        profiles: Vec<(String, Py<Self>)>,
    ) -> PyResult<()> {
        let named = profiles.iter().map(|(name, profile)| (&**name, &profile.get().0));
        write_file(py, &path, |file| cuda_event::Profile::write_joint_trace(named, file))
    }
}

/// Like Python's own errors, this one has the number and the path.
fn write_file(
    py: Python<'_>,
    path: &Path,
    write: impl FnOnce(File) -> io::Result<()> + Send,
) -> PyResult<()> {
    py.detach(|| write(File::create(path)?)).map_err(|error| match error.raw_os_error() {
        Some(number) => {
            PyOSError::new_err((number, error.kind().to_string(), path.as_os_str().to_owned()))
        }
        None => error.into(),
    })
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
