//! Times the work of a `with` block.

use crate::completion::block;
use crate::detached::DroppedDetached;
use crate::device::Device;
use crate::error::{Result, refusal, unless_interrupt};
use crate::marker::Marker;
use crate::python_call::Function;
use crate::seconds::Seconds;
use crate::stream::Stream;
use cuda_event::{Completion, ErrorKind, StreamExt, TimedMarker, Wait};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};
use std::ops::Deref;
use std::sync::OnceLock;

type Stamp = OnceLock<DroppedDetached<TimedMarker>>;

/// Times the work that one `with` block queues in a stream.
#[pyclass(frozen, module = "cuda_event")]
pub struct Timer {
    stream: Stream,
    start: Stamp,
    end: Stamp,
}

impl Timer {
    fn stamp(&self, py: Python<'_>, slot: &Stamp) -> Result<()> {
        self.stream.check_still_open(py, "Timer")?;
        self.stream.check_same_stream(py, "Timer")?;
        slot.set(py.detach(|| self.stream.mark_timed())?.into()).map_err(|_| {
            refusal(ErrorKind::InvalidArgument, "Timer", "it times one block; make a new timer")
        })
    }

    fn interval(&self) -> Result<(&TimedMarker, &TimedMarker)> {
        self.start.get().map(Deref::deref).zip(self.end.get().map(Deref::deref)).ok_or_else(|| {
            refusal(ErrorKind::Unrecorded, "Timer", "ask for the time after its `with` block")
        })
    }
}

#[pymethods]
impl Timer {
    #[new]
    #[pyo3(signature = (stream, *, device=None))]
    fn new(stream: &Bound<'_, PyAny>, device: Option<Device>) -> Result<Self> {
        let stream = Stream::launched_here(stream, device, "Timer")?;
        Ok(Self { stream, start: OnceLock::new(), end: OnceLock::new() })
    }

    fn __enter__(this: Bound<'_, Self>) -> Result<Bound<'_, Self>> {
        this.get().stamp(this.py(), &this.get().start).map(|()| this)
    }

    #[pyo3(signature = (kind, /, *_details))]
    fn __exit__(&self, kind: &Bound<'_, PyAny>, _details: &Bound<'_, PyTuple>) -> Result<()> {
        let stamped = self.stamp(kind.py(), &self.end);
        // The block's own exception says more than a failure that follows from it.
        if kind.is_none() { stamped } else { Ok(unless_interrupt(kind.py(), stamped).map(drop)?) }
    }

    fn elapsed(&self) -> Result<Option<f64>> {
        let (start, end) = self.interval()?;
        let time = end.is_complete()?.then(|| end.elapsed_since(start)).transpose()?;
        Ok(time.map(|time| time.as_secs_f64()))
    }

    #[pyo3(signature = (timeout=None))]
    fn wait_elapsed(&self, py: Python<'_>, timeout: Option<Seconds>) -> Result<Option<f64>> {
        let (_, end) = self.interval()?;
        block(py, Wait::new(), timeout, |wait| wait.one(end))?;
        self.elapsed()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.stream.object())
    }

    fn __await__<'py>(this: &Bound<'py, Self>) -> Result<Bound<'py, PyAny>> {
        static WAIT: Function = Function::new("cuda_event._asyncio", "wait_elapsed");
        let end = Marker::wrap(this.py(), this.get().interval()?.1.clone().into())?;
        Ok(WAIT.call(this.py(), (this, end))?)
    }
}
