//! What a profiler has collected.

use crate::error::Exception;
use cuda_event::profiler_types;
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;

/// What a `Profiler` has collected. `str` gives its summary as a table.
#[pyclass(frozen, str = "{0}", module = "cuda_event")]
pub struct Profile(pub cuda_event::Profile);

#[pymethods]
impl Profile {
    /// The finished scopes, in the order that they were collected.
    #[getter]
    fn spans(&self) -> Vec<Span> {
        self.0.spans().iter().cloned().map(Span).collect()
    }

    /// The totals for each name: device scopes first, and the longest first.
    #[getter]
    fn summary(&self) -> Vec<Summary> {
        self.0.summary().iter().cloned().map(Summary).collect()
    }

    /// How many scopes are missing from `spans`, because of a limit or an error.
    #[getter]
    fn dropped(&self) -> u64 {
        self.0.dropped()
    }

    /// How many scopes had ended on the host, but not yet on the device.
    #[getter]
    fn pending(&self) -> usize {
        self.0.pending()
    }

    /// The device's fault, or else the first error that cost a span since the last drain.
    #[getter]
    fn error(&self) -> Option<PyErr> {
        self.0.error().map(|error| Exception::from(error.clone()).into())
    }

    /// Write Chrome trace JSON, for Perfetto. With a `process_name` for each, such as "rank 3",
    /// the traces of several processes can be joined.
    #[pyo3(signature = (path, *, process_name=None))]
    fn write_chrome_trace(
        &self,
        py: Python<'_>,
        path: PathBuf,
        process_name: Option<&str>,
    ) -> io::Result<()> {
        let written = py.detach(|| {
            let named = process_name.map(|name| self.0.clone().with_process_name(name));
            named.as_ref().unwrap_or(&self.0).write_chrome_trace(File::create(&path)?)
        });
        written.map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))
    }
}

/// One finished scope, or one replay of a scope in a graph.
#[pyclass(frozen, module = "cuda_event")]
pub struct Span(cuda_event::Span);

#[pymethods]
impl Span {
    /// The scope's name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// Its track's name, or `None` for a host scope.
    #[getter]
    fn track(&self) -> Option<&str> {
        self.0.track()
    }

    /// A number that no other span in this process has.
    #[getter]
    fn id(&self) -> u64 {
        self.0.id()
    }

    /// The `id` of the span that this one started in.
    #[getter]
    fn parent(&self) -> Option<u64> {
        self.0.parent()
    }

    /// The scope's keyword arguments, as text.
    #[getter]
    fn args(&self) -> BTreeMap<&str, &str> {
        self.0.args().collect()
    }

    /// When the work started, in seconds since the profiler was made.
    #[getter]
    fn start(&self) -> f64 {
        self.0.start().as_secs_f64()
    }

    /// How many seconds the work took.
    #[getter]
    fn duration(&self) -> f64 {
        self.0.duration().as_secs_f64()
    }

    /// Whether it is from a graph's replay.
    #[getter]
    fn is_replayed(&self) -> bool {
        self.0.is_replayed()
    }

    fn __repr__(&self) -> String {
        format!("<Span {:?}: {:.2?}>", self.0.name(), self.0.duration())
    }
}

/// The totals of the scopes with one name, in seconds.
#[pyclass(frozen, module = "cuda_event")]
pub struct Summary(cuda_event::Summary);

#[pymethods]
impl Summary {
    /// The scopes' name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// Whether these are device scopes rather than host ones.
    #[getter]
    fn on_device(&self) -> bool {
        self.0.on_device()
    }

    /// How many there were.
    #[getter]
    fn count(&self) -> u64 {
        self.0.count()
    }

    /// Their total time.
    #[getter]
    fn total(&self) -> f64 {
        self.0.total().as_secs_f64()
    }

    /// Their mean time.
    #[getter]
    fn mean(&self) -> f64 {
        self.0.mean().as_secs_f64()
    }

    /// Return a time by nearest rank, to within 0.5%. 0 gives the shortest, and 100 the longest.
    fn percentile(&self, percent: f64) -> f64 {
        self.0.percentile(percent).as_secs_f64()
    }

    fn __repr__(&self) -> String {
        format!("<Summary {:?}: {} of {:.2?}>", self.0.name(), self.0.count(), self.0.mean())
    }
}

/// A scope that has started on the device and not ended.
#[pyclass(frozen, module = "cuda_event")]
pub struct Running(pub profiler_types::Running);

#[pymethods]
impl Running {
    /// The scope's name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// Its track's name.
    #[getter]
    fn track(&self) -> &str {
        self.0.track()
    }

    /// How many seconds it had been running, at the least.
    #[getter]
    fn age(&self) -> f64 {
        self.0.age().as_secs_f64()
    }

    fn __repr__(&self) -> String {
        format!("<Running {}>", self.0)
    }
}
