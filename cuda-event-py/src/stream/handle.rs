//! Reads a stream's handle from another library's object.

use super::pytorch::PyTorchStream;
use crate::device::Device;
use crate::per_thread::PerThreadStream;
use crate::python_call::{Function, attribute, call, integer};
use cuda_event::sys::CU_STREAM_PER_THREAD;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

pub fn handle_of(object: &Bound<'_, PyAny>) -> PyResult<usize> {
    let py = object.py();
    if let Some(stream) = PyTorchStream::of(object)? {
        return stream.handle();
    }
    // Its own method fails on another thread, which `check_still_open` would take for a closing.
    if object.is_exact_instance_of::<PerThreadStream>() {
        return Ok(CU_STREAM_PER_THREAD.addr());
    }
    if object.is_instance_of::<PyType>() {
        return Err(not_a_stream(object, &format!(": {object:?} is a class")));
    }
    if let Some(protocol) = attribute(object, intern!(py, "__cuda_stream__"))? {
        return through_protocol(protocol);
    }
    if let Some(handle) = handle_at(object, intern!(py, "cuda_stream"))? {
        return Ok(handle);
    }
    if !may_be_stream(object)? {
        return Err(not_a_stream(object, ""));
    }
    if let Some(handle) = handle_at(object, intern!(py, "ptr"))? {
        return Ok(handle);
    }
    refuse_other_accelerators(object)?;
    handle_at(object, intern!(py, "native_handle"))?.ok_or_else(|| not_a_stream(object, ""))
}

fn through_protocol(protocol: Bound<'_, PyAny>) -> PyResult<usize> {
    // The protocol's first users made it an attribute.
    let answer = if protocol.is_callable() { call(&protocol, ())? } else { protocol };
    if let Ok((version, handle)) = answer.extract::<(Bound<'_, PyAny>, Bound<'_, PyAny>)>() {
        if let (Some(0), Some(handle)) = (integer::<usize>(&version)?, integer(&handle)?) {
            return Ok(handle);
        }
    }
    Err(PyTypeError::new_err(format!(
        "__cuda_stream__ must give version 0 and a handle, as (0, int), not {answer:?}"
    )))
}

/// Returns `None` if there is no such attribute, and fails if it holds something else.
fn handle_at(object: &Bound<'_, PyAny>, name: &Bound<'_, PyString>) -> PyResult<Option<usize>> {
    let Some(value) = attribute(object, name)? else { return Ok(None) };
    let refusal = || not_a_stream(object, &format!(", whose .{name} is {value:?}"));
    integer(&value)?.ok_or_else(refusal).map(Some)
}

/// `.ptr` and `.native_handle` are common names, and the driver crashes on what is no stream.
fn may_be_stream(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static CHECK: Function = Function::new("cuda_event._streams", "may_be_stream");
    CHECK.call(object.py(), (object.get_type(),))?.extract()
}

/// PyTorch's `torch.Stream` has a `.native_handle` on every kind of device.
fn refuse_other_accelerators(object: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = object.py();
    let Some(device) = attribute(object, intern!(py, "device"))? else { return Ok(()) };
    match Device::parse(&device) {
        Err(error)
            if error.is_instance_of::<PyTypeError>(py)
                || error.is_instance_of::<PyValueError>(py) =>
        {
            Err(not_a_stream(object, &format!(", whose .device is {device:?}")))
        }
        parsed => parsed.map(drop),
    }
}

fn not_a_stream(object: &Bound<'_, PyAny>, cause: &str) -> PyErr {
    match object.get_type().fully_qualified_name() {
        Ok(class) => PyTypeError::new_err(format!(
            "expected a CUDA stream, not {class}{cause}. A stream has __cuda_stream__(), as those \
             of PyTorch, CuPy and cuda.core do, or an integer .cuda_stream. An integer .ptr or \
             .native_handle counts if the class is named as a stream. For a bare handle, use \
             cuda_event.unchecked_stream(handle)"
        )),
        Err(error) => error,
    }
}
