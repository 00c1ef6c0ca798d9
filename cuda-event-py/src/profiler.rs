//! The profiler and its tracks.

use crate::completion::block;
use crate::detached::DroppedDetached;
use crate::device::Device;
use crate::error::Result;
use crate::seconds::Seconds;
use crate::stream::Stream;
use cuda_event::Wait;
use cuda_event::profiler_types::StallWatch;
use profile::Running;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySet};
use pyo3::{PyTraverseError, PyVisit};
use scope::{Place, Scope};
use std::sync::Arc;
use subscription::Subscription;

pub mod profile;
pub mod scope;
pub mod stall;
pub mod subscription;

/// Times named scopes on streams, in graphs and on host threads.
#[pyclass(frozen, subclass, module = "cuda_event")]
pub struct Profiler {
    profiler: DroppedDetached<cuda_event::Profiler>,
    /// The only strong references to the handlers, where the garbage collector can see them.
    handlers: Py<PySet>,
}

#[pymethods]
impl Profiler {
    #[new]
    #[pyo3(signature = (capacity=100_000))]
    fn new(py: Python<'_>, capacity: usize) -> PyResult<Self> {
        let profiler = cuda_event::Profiler::with_capacity(capacity).into();
        Ok(Self { profiler, handlers: PySet::empty(py)?.unbind() })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.handlers)
    }

    #[pyo3(signature = (name, stream, *, device=None))]
    fn track(
        this: Py<Self>,
        name: &str,
        stream: &Bound<'_, PyAny>,
        device: Option<Device>,
    ) -> Result<Track> {
        let py = stream.py();
        let stream = Stream::of(stream, device, "Profiler.track")?.for_track(py)?;
        let track = py.detach(|| this.get().profiler.track(name, stream))?;
        Ok(Track { track: Arc::new(track), profiler: this })
    }

    #[pyo3(signature = (name, /, **args))]
    fn host_scope(this: Py<Self>, name: String, args: Option<&Bound<'_, PyDict>>) -> Scope {
        let profiler = this.get().profiler.clone();
        Scope::new(Place { track: None, profiler, owner: this.into_any() }, name, args)
    }

    #[getter]
    fn enabled(&self) -> bool {
        self.profiler.is_enabled()
    }

    #[setter]
    fn set_enabled(&self, py: Python<'_>, enabled: bool) {
        py.detach(|| self.profiler.set_enabled(enabled));
    }

    #[pyo3(signature = (timeout=None))]
    fn wait_for_stream_scopes(&self, py: Python<'_>, timeout: Option<Seconds>) -> Result<bool> {
        let all = |wait: Wait| wait.all(self.profiler.pending_ends()?);
        Ok(block(py, Wait::new(), timeout, all)?.is_some())
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(profile::to_python(py, py.detach(|| self.profiler.snapshot())?)?)
    }

    fn drain<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(profile::to_python(py, py.detach(|| self.profiler.drain())?)?)
    }

    fn running(&self, py: Python<'_>) -> Result<Vec<Running>> {
        Ok(py.detach(|| self.profiler.running())?.into_iter().map(Running).collect())
    }

    #[pyo3(signature = (limit, handler=None, *, host=true, silence=false))]
    fn on_stall<'py>(
        &self,
        py: Python<'py>,
        limit: Seconds,
        handler: Option<&Bound<'py, PyAny>>,
        host: bool,
        silence: bool,
    ) -> Result<Bound<'py, Subscription>> {
        let watch = StallWatch::new(limit.0).host(host).silence(silence);
        Subscription::to_stalls(&self.profiler, self.handlers.bind(py), watch, handler)
    }

    fn on_spans<'py>(&self, handler: &Bound<'py, PyAny>) -> Result<Bound<'py, Subscription>> {
        Subscription::to_spans(&self.profiler, self.handlers.bind(handler.py()), handler)
    }
}

/// A stream that a `Profiler` follows, under a name.
#[pyclass(frozen, module = "cuda_event")]
pub struct Track {
    track: Arc<cuda_event::Track<Stream>>,
    /// This comes last, so that `track` is never the last to hold the crate's profiler.
    profiler: Py<Profiler>,
}

#[pymethods]
impl Track {
    #[pyo3(signature = (name, /, **args))]
    fn scope(this: Py<Self>, name: String, args: Option<&Bound<'_, PyDict>>) -> Scope {
        let track = Some(this.get().track.clone());
        let profiler = this.get().profiler.get().profiler.clone();
        Scope::new(Place { track, profiler, owner: this.into_any() }, name, args)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.profiler)?;
        visit.call(self.track.timeline().object())
    }
}
