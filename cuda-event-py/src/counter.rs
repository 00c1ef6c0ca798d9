//! The two ends of a counter between processes.

use crate::completion::{Completion, Work};
use crate::context;
use crate::detached::DroppedDetached;
use crate::device::Device;
use crate::error::Result;
use crate::python_call::Function;
use crate::seconds::Seconds;
use crate::stream::Stream;
use cuda_event::{Context, Error};
use pyo3::prelude::*;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Runs a handshake within the Python socket's timeout, which the system does not know of.
fn shake_hands<T: Send>(
    socket: &Bound<'_, PyAny>,
    device: Option<Device>,
    handshake: fn(&Context, &UnixStream) -> Result<T, Error>,
) -> Result<T> {
    static READ: Function = Function::new("cuda_event._sockets", "duplicate");
    let py = socket.py();
    let context = context::for_event(py, device.and_then(|device| device.0))?;
    let (duplicate, timeout): (RawFd, Option<Seconds>) = READ.call(py, (socket,))?.extract()?;
    // SAFETY: the duplicate is new, and nothing else owns it.
    let socket = unsafe { UnixStream::from_raw_fd(duplicate) };
    let before = socket.read_timeout().map_err(PyErr::from)?;
    let timeout = timeout.map(|timeout| timeout.0).filter(|timeout| *timeout > Duration::ZERO);
    socket.set_read_timeout(timeout.or(before)).map_err(PyErr::from)?;
    let outcome = py.detach(|| handshake(&context, &socket));
    socket.set_read_timeout(before).map_err(PyErr::from)?;
    Ok(outcome?)
}

/// Tells a `CounterReader` in another process how far this one's work has come.
#[pyclass(frozen, module = "cuda_event")]
pub struct CounterWriter(DroppedDetached<cuda_event::CounterWriter>);

#[pymethods]
impl CounterWriter {
    #[staticmethod]
    #[pyo3(signature = (sock, *, device=None))]
    fn offer(sock: &Bound<'_, PyAny>, device: Option<Device>) -> Result<Self> {
        Ok(Self(shake_hands(sock, device, cuda_event::CounterWriter::offer)?.into()))
    }

    #[pyo3(signature = (stream, value, *, device=None))]
    fn signal(&self, stream: &Bound<'_, PyAny>, value: u64, device: Option<Device>) -> Result<()> {
        let py = stream.py();
        let stream = Stream::of(stream, device, "CounterWriter.signal")?;
        Ok(py.detach(|| self.0.signal(&stream, value))?)
    }
}

/// Waits for the values that another process's `CounterWriter` signals.
#[pyclass(frozen, module = "cuda_event")]
pub struct CounterReader(DroppedDetached<cuda_event::CounterReader>);

#[pymethods]
impl CounterReader {
    #[staticmethod]
    #[pyo3(signature = (sock, *, device=None))]
    fn accept(sock: &Bound<'_, PyAny>, device: Option<Device>) -> Result<Self> {
        Ok(Self(shake_hands(sock, device, cuda_event::CounterReader::accept)?.into()))
    }

    fn reaching(&self, value: u64) -> Completion {
        Completion(Work::Reaching(self.0.reaching(value)))
    }

    #[pyo3(signature = (stream, value, limit, *, device=None))]
    fn stream_wait(
        &self,
        stream: &Bound<'_, PyAny>,
        value: u64,
        limit: Seconds,
        device: Option<Device>,
    ) -> Result<Completion> {
        let py = stream.py();
        let stream = Stream::of(stream, device, "CounterReader.stream_wait")?;
        Ok(Completion(Work::Reaching(py.detach(|| self.0.stream_wait(&stream, value, limit.0))?)))
    }
}
