//! The driver's reusable event.

use crate::completion::{Completion, Work};
use crate::context;
use crate::detached::DroppedDetached;
use crate::device::Device;
use crate::error::Result;
use crate::stream::Stream;
use cuda_event::{EventFlags, IpcHandle};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::sync::Arc;

/// A reusable CUDA event, which stands for the work before its latest `record`.
#[pyclass(frozen, extends = Completion, module = "cuda_event")]
pub struct Event(Arc<DroppedDetached<cuda_event::Event>>);

impl Event {
    pub fn initializer(event: cuda_event::Event) -> PyClassInitializer<Self> {
        let event = Arc::new(DroppedDetached::from(event));
        PyClassInitializer::from(Completion(Work::Event(event.clone()))).add_subclass(Self(event))
    }
}

#[pymethods]
impl Event {
    #[new]
    #[pyo3(signature = (flags=0, *, device=None))]
    fn new(py: Python<'_>, flags: u32, device: Option<Device>) -> Result<PyClassInitializer<Self>> {
        let context = context::for_event(py, device.and_then(|device| device.0))?;
        let flags = EventFlags::from_bits_retain(flags);
        Ok(Self::initializer(cuda_event::Event::with_flags(&context, flags)?))
    }

    #[pyo3(signature = (stream, *, device=None))]
    fn record(&self, stream: &Bound<'_, PyAny>, device: Option<Device>) -> Result<()> {
        let py = stream.py();
        let stream = Stream::of(stream, device, "Event.record")?;
        Ok(py.detach(|| self.0.record(&stream))?)
    }

    fn elapsed_since(&self, start: &Self) -> Result<f64> {
        Ok(self.0.elapsed_since(&start.0)?.as_secs_f64())
    }

    fn elapsed_ms_since(&self, start: &Self) -> Result<f32> {
        Ok(self.0.elapsed_ms_since(&start.0)?)
    }

    fn ipc_handle<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.0.ipc_handle()?.as_bytes()))
    }

    #[staticmethod]
    #[pyo3(signature = (handle, *, device=None))]
    fn open_ipc_unchecked(
        py: Python<'_>,
        handle: Vec<u8>,
        device: Option<Device>,
    ) -> Result<Bound<'_, Self>> {
        let handle = IpcHandle::try_from(handle.as_slice())?;
        let context = context::for_event(py, device.and_then(|device| device.0))?;
        // SAFETY: the caller vouches for the exporter, as this call's name says.
        let event = py.detach(|| unsafe { cuda_event::Event::open_ipc(&context, &handle) })?;
        Ok(Bound::new(py, Self::initializer(event))?)
    }

    #[getter]
    fn handle(&self) -> usize {
        self.0.as_raw() as usize
    }
}
