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

/// Collects named scopes from streams, graphs and threads, and keeps the latest `capacity` spans.
///
/// It is cheap enough to leave on.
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

    /// Give `stream` a track in the profile. The same name and stream give the same track again.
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

    /// Return a context manager for a span of host time. Keyword arguments are attached as text.
    #[pyo3(signature = (name, /, **args))]
    fn host_scope(this: Py<Self>, name: String, args: Option<&Bound<'_, PyDict>>) -> Scope {
        let profiler = this.get().profiler.clone();
        Scope::new(Place { track: None, profiler, owner: this.into_any() }, name, args)
    }

    /// Whether scopes give spans. Switching it off changes nothing else.
    #[getter]
    fn enabled(&self) -> bool {
        self.profiler.is_enabled()
    }

    #[setter]
    fn set_enabled(&self, py: Python<'_>, enabled: bool) {
        py.detach(|| self.profiler.set_enabled(enabled));
    }

    /// Block until the work of every scope that was ended on a stream has finished or `timeout`
    /// seconds have passed, and return whether it has finished. For scopes in a graph, wait for a
    /// marker after its launch instead.
    #[pyo3(signature = (timeout=None))]
    fn wait_for_stream_scopes(&self, py: Python<'_>, timeout: Option<Seconds>) -> Result<bool> {
        let all = |wait: Wait| wait.all(self.profiler.pending_ends()?);
        Ok(block(py, Wait::new(), timeout, all)?.is_some())
    }

    /// Return a copy of the profile so far, without waiting for unfinished work.
    fn snapshot<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(profile::to_python(py, py.detach(|| self.profiler.snapshot())?)?)
    }

    /// Take the profile so far, which gives each finished span once.
    fn drain<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(profile::to_python(py, py.detach(|| self.profiler.drain())?)?)
    }

    /// Return the scopes that have started on the device and not ended.
    fn running(&self, py: Python<'_>) -> Result<Vec<Running>> {
        Ok(py.detach(|| self.profiler.running())?.into_iter().map(Running).collect())
    }

    /// Report each hang and each device fault once, until the result is closed or the profiler is
    /// gone. A hang is a track with unfinished scopes that has not moved for `limit` seconds.
    ///
    /// With `host=False`, a thread may keep a scope open for any time while its stream has no work.
    /// With `silence=True`, it is also a hang if no track has any scope for that long.
    ///
    /// `handler` gets a `Stall`, on a thread of its own. Without one, the report is written to
    /// standard error, even while another thread holds the GIL. A stuck thread's stack follows.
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

    /// Give `handler` every span that finishes from now on, in lists, on a thread of its own, until
    /// the result is closed or the profiler is gone. The spans still go to the profile too.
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
    /// Return a context manager for the work that its block queues in this track's stream.
    ///
    /// Keyword arguments are attached as text. While the stream is being captured, the scope
    /// becomes part of the graph, and each replay gives a span.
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
