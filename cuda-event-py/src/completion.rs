//! What markers and events share: the ways to wait.

use crate::detached::DroppedDetached;
use crate::device::Device;
use crate::error::{Result, refusal};
use crate::python_call::{Function, LIST};
use crate::seconds::Seconds;
use crate::stream::Stream;
use cuda_event::{Error, ErrorKind, EventFlags, StreamExt, Wait, WaitFuture, WaitPolicy};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use std::sync::Arc;
use std::time::Duration;

/// GPU work that can be waited for or awaited: a `Marker`, an `Event` or a counter's value.
#[pyclass(frozen, subclass, module = "cuda_event")]
pub struct Completion(pub Work);

pub enum Work {
    Marker(DroppedDetached<cuda_event::Marker>),
    Event(Arc<DroppedDetached<cuda_event::Event>>),
    Reaching(cuda_event::Reaching),
}

impl Completion {
    fn work(&self) -> &(dyn cuda_event::Completion + Sync) {
        match &self.0 {
            Work::Marker(marker) => &**marker,
            Work::Event(event) => &***event,
            Work::Reaching(reaching) => reaching,
        }
    }

    fn prefers_sleep(&self) -> bool {
        let blocks = |flags: EventFlags| flags.contains(EventFlags::BLOCKING_SYNC);
        matches!(&self.0, Work::Event(event) if event.flags().is_some_and(blocks))
    }

    pub fn future(&self) -> WaitFuture<()> {
        options_for(&[self]).one_async(self.work())
    }
}

#[pymethods]
impl Completion {
    fn is_complete(&self) -> Result<bool> {
        Ok(self.work().is_complete()?)
    }

    #[pyo3(signature = (timeout=None))]
    fn wait(&self, py: Python<'_>, timeout: Option<Seconds>) -> Result<bool> {
        // Giving up the GIL for finished work could cost a whole switch interval.
        if self.is_complete()? {
            return Ok(true);
        }
        Ok(block(py, options_for(&[self]), timeout, |wait| wait.one(self.work()))?.is_some())
    }

    fn __await__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        static WAIT: Function = Function::new("cuda_event._asyncio", "wait");
        WAIT.call(this.py(), (this,))
    }
}

fn options_for(list: &[&Completion]) -> Wait {
    let sleeps = list.iter().all(|work| work.prefers_sleep());
    if sleeps { Wait::new().policy(WaitPolicy::Sleep) } else { Wait::new() }
}

/// Runs a wait without the GIL, and lets Python's signal handlers end it. A timeout gives `None`.
pub fn block<T: Send>(
    py: Python<'_>,
    options: Wait,
    timeout: Option<Seconds>,
    wait: impl FnOnce(Wait) -> Result<T, Error> + Send,
) -> Result<Option<T>> {
    let timeout = timeout.map_or(Duration::MAX, |timeout| timeout.0);
    match py.detach(|| wait(options.timeout(timeout).interrupt_if(signal_handler_raises))) {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        Err(error) if error.kind() == ErrorKind::Interrupted => Err(PyErr::fetch(py).into()),
        outcome => Ok(Some(outcome?)),
    }
}

/// Runs any signal handlers that are due. Their exception is left as the thread's current one.
pub fn signal_handler_raises() -> bool {
    // A daemon thread can still be waiting after the interpreter has gone.
    Python::try_attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err())
        .unwrap_or(false)
}

fn completions<'py>(iterable: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, Completion>>> {
    let completion = |item: PyResult<Bound<'py, PyAny>>| {
        item?.cast_into().map_err(|error| {
            PyTypeError::new_err(format!("{error}; give markers or events of cuda_event"))
        })
    };
    LIST.call(iterable.py(), (iterable,))?.try_iter()?.map(completion).collect()
}

#[pyfunction]
#[pyo3(signature = (work, timeout=None))]
pub fn wait_all(work: &Bound<'_, PyAny>, timeout: Option<Seconds>) -> Result<bool> {
    let py = work.py();
    let list = completions(work)?;
    let list: Vec<_> = list.iter().map(Bound::get).collect();
    let all = |wait: Wait| wait.all(list.iter().map(|completion| completion.work()));
    Ok(block(py, options_for(&list), timeout, all)?.is_some())
}

#[pyfunction]
#[pyo3(signature = (work, timeout=None))]
pub fn wait_any(work: &Bound<'_, PyAny>, timeout: Option<Seconds>) -> Result<Option<usize>> {
    let py = work.py();
    let list = completions(work)?;
    let list: Vec<_> = list.iter().map(Bound::get).collect();
    let any = |wait: Wait| wait.any(list.iter().map(|completion| completion.work()));
    block(py, options_for(&list), timeout, any)
}

#[pyfunction]
#[pyo3(signature = (stream, *, device=None))]
pub fn clear_broken_waits(stream: &Bound<'_, PyAny>, device: Option<Device>) -> Result<()> {
    Ok(Stream::of(stream, device, "clear_broken_waits")?.clear_broken_waits()?)
}

#[pyfunction]
#[pyo3(signature = (stream, work, *, device=None))]
pub fn stream_wait(
    stream: &Bound<'_, PyAny>,
    work: &Completion,
    device: Option<Device>,
) -> Result<()> {
    let py = stream.py();
    let stream = Stream::of(stream, device, "stream_wait")?;
    match &work.0 {
        Work::Marker(marker) => Ok(py.detach(|| stream.wait_event(&**marker))?),
        Work::Event(event) => Ok(py.detach(|| stream.wait_event(&***event))?),
        Work::Reaching(_) => {
            let advice = "a wait for a counter needs a limit; use CounterReader.stream_wait";
            Err(refusal(ErrorKind::InvalidArgument, "stream_wait", advice))
        }
    }
}
