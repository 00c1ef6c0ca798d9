//! The profiler and its tracks.

use crate::completion::{block, signal_handler_raises};
use crate::detached::DroppedDetached;
use crate::device::Device;
use crate::error::{Result, unless_interrupt};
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
use std::time::{Duration, Instant};
use subscription::Subscription;
use waited_streams::WaitedStreams;

pub mod profile;
pub mod scope;
mod spans;
pub mod stall;
pub mod subscription;
mod waited_streams;
pub mod waypoint;

/// Times named scopes on streams, in graphs and on host threads.
#[pyclass(frozen, subclass, module = "cuda_event")]
pub struct Profiler {
    /// This comes first, so that its tracks are never the last to hold the crate's profiler.
    waited: WaitedStreams,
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
        Ok(Self {
            waited: WaitedStreams::default(),
            profiler,
            handlers: PySet::empty(py)?.unbind(),
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.handlers)
    }

    #[pyo3(signature = (name, stream, *, device=None))]
    fn track<'py>(
        this: Py<Self>,
        name: &str,
        stream: &Bound<'py, PyAny>,
        device: Option<Device>,
    ) -> Result<Bound<'py, Track>> {
        let py = stream.py();
        let stream = Stream::of(stream, device, "Profiler.track")?.for_track(py)?;
        let track = py.detach(|| this.get().profiler.track(name, stream))?;
        let track = Track { track: Arc::new(track).into(), profiler: this.clone_ref(py) };
        let track = Bound::new(py, track)?;
        this.get().waited.add(&this.get().profiler, name, &track, track.get().track.timeline())?;
        Ok(track)
    }

    #[pyo3(signature = (name, /, **args))]
    fn host_scope(this: Py<Self>, name: String, args: Option<&Bound<'_, PyDict>>) -> Scope {
        let profiler = this.get().profiler.clone();
        Scope::new(Place { track: None, profiler, owner: this.into_any() }, name, args)
    }

    fn count_missed(&self, name: &str, reason: &str) {
        self.profiler.count_missed(name, reason);
    }

    fn explain_if_empty(&self, text: &str) {
        self.profiler.explain_if_empty(text);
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
        let (began, limit) = (Instant::now(), timeout.map_or(Duration::MAX, |it| it.0));
        self.waited.add_pytorchs_current(py, &self.profiler)?;
        // The tracks' objects outlive the lending, since they keep their streams open.
        let mut open = Ok(Vec::new());
        let lend = || {
            open = Python::attach(|py| self.open_tracks(py));
            open.iter().flatten().map(|track| track.get().track.clone()).collect()
        };
        let ends =
            py.detach(|| self.profiler.pending_ends_with(limit, Some(signal_handler_raises), lend));
        open?;
        let left = Seconds(limit.saturating_sub(began.elapsed()));
        Ok(block(py, Wait::new(), Some(left), |wait| wait.all(ends?))?.is_some())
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

impl Profiler {
    /// Returns the tracks whose streams can be closed, and have not been.
    fn open_tracks(&self, py: Python<'_>) -> PyResult<Vec<Py<Track>>> {
        let mut open = Vec::new();
        for track in self.waited.closable(py) {
            let track = track.cast_into::<Track>()?;
            let check = track.get().track.timeline().check_still_open(py, "wait_for_stream_scopes");
            open.extend(unless_interrupt(py, check)?.map(|()| track.unbind()));
        }
        Ok(open)
    }
}

/// A stream that a `Profiler` follows, under a name.
#[pyclass(frozen, weakref, module = "cuda_event")]
pub struct Track {
    track: DroppedDetached<Arc<cuda_event::Track<Stream>>>,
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
