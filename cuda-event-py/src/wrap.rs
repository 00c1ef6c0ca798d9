//! Other libraries' events.

use crate::context;
use crate::device::Device;
use crate::error::Result;
use crate::event::Event;
use crate::marker::Marker;
use crate::python_call::Function;
use cuda_event::sys::CUevent;
use cuda_event::{BorrowedEvent, Stream, StreamExt};
use pyo3::prelude::*;

#[pyfunction]
pub fn wrap<'py>(event: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    static READ: Function = Function::new("cuda_event._events", "read_event");
    let py = event.py();
    let (handle, device, can_be_closed): (usize, Option<Device>, bool) =
        READ.call(py, (event,))?.extract()?;
    let context = context::for_event(py, device.and_then(|device| device.0))?;
    if can_be_closed {
        let marker = py.detach(|| {
            let stream = Stream::non_blocking(&context)?;
            // SAFETY: the event was open just now, and the caller is not closing it meanwhile.
            stream.wait_event(unsafe { BorrowedEvent::from_raw(handle as CUevent) })?;
            stream.mark()
        })?;
        return Ok(Marker::wrap(py, marker)?.into_any());
    }
    let owner = event.clone().unbind();
    // SAFETY: the object destroys its event only when it is freed.
    let event =
        unsafe { cuda_event::Event::from_raw_with_owner(&context, handle as CUevent, owner) };
    Ok(Bound::new(py, Event::initializer(event))?.into_any())
}
