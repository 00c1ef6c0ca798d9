//! Other libraries' stream objects.

use crate::context;
use crate::device::{Device, context_of_default_stream};
use crate::error::{Result, refusal};
use crate::python_call::{attribute, call};
use cuda_event::sys::{CU_STREAM_PER_THREAD, CUstream};
use cuda_event::{AsStream, BorrowedStream, Context, ErrorKind, StreamExt};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyType;

/// Classes with one of these words in their name or a base's have a `.ptr` that is no stream.
const NOT_STREAMS: &[&str] = &[
    "alloc",
    "array",
    "buffer",
    "descriptor",
    "event",
    "function",
    "graph",
    "memory",
    "module",
    "pointer",
    "surface",
    "tensor",
    "texture",
];

/// A stream's handle and context, with the object that keeps the handle alive.
pub struct Stream {
    handle: usize,
    context: Context,
    object: Py<PyAny>,
}

impl Stream {
    /// `device` matters only for a default stream, since any other knows its own.
    pub fn of(object: &Bound<'_, PyAny>, device: Option<Device>) -> Result<Self> {
        let handle = handle_of(object)?;
        let context = if handle > CU_STREAM_PER_THREAD.addr() {
            // SAFETY: by giving the handle, the object says that it is a live stream.
            unsafe { context::of_stream(handle as CUstream, object) }?
        } else {
            context_of_default_stream(object, device)?
        };
        Ok(Self { handle, context, object: object.clone().unbind() })
    }

    /// Some stream objects can be closed, so a kept one is asked for its handle before each use.
    pub fn check_still_open(&self, py: Python<'_>, call: &'static str) -> Result<()> {
        if handle_of(self.object.bind(py))? == self.handle {
            return Ok(());
        }
        let advice = "the stream was closed or changed its handle; keep it open while it is in use";
        Err(refusal(ErrorKind::InvalidArgument, call, advice))
    }

    pub fn is_per_thread(&self) -> bool {
        self.handle == CU_STREAM_PER_THREAD.addr()
    }

    /// The per-thread handle is another stream on each thread, but any thread can use its object.
    /// The legacy stream is ordered with them all, and is used unless that would end a capture.
    pub fn covering_all_threads(&self) -> BorrowedStream<'_> {
        let legacy = self.context.default_stream();
        if self.is_per_thread() && matches!(legacy.is_capturing(), Ok(false)) {
            legacy
        } else {
            self.as_stream()
        }
    }
}

impl AsStream for Stream {
    fn as_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: the object keeps the stream alive, and the context is the stream's own.
        unsafe { BorrowedStream::from_raw(&self.context, self.handle as CUstream) }
    }
}

fn handle_of(object: &Bound<'_, PyAny>) -> PyResult<usize> {
    let py = object.py();
    if let Some(protocol) = attribute(object, intern!(py, "__cuda_stream__"))? {
        // The protocol's first users made it an attribute.
        let answer = if protocol.is_callable() { call(&protocol, ())? } else { protocol };
        return match answer.extract::<(usize, usize)>() {
            Ok((0, handle)) => Ok(handle),
            _ => Err(PyTypeError::new_err(format!(
                "__cuda_stream__ must give version 0 and a handle, as (0, int), not {answer:?}"
            ))),
        };
    }
    let handle = match attribute(object, intern!(py, "cuda_stream"))? {
        None if may_be_stream(object)? => attribute(object, intern!(py, "ptr"))?,
        handle => handle,
    };
    match handle.and_then(|handle| handle.extract().ok()) {
        Some(handle) => Ok(handle),
        None => Err(PyTypeError::new_err(format!(
            "expected a CUDA stream, not {}. A stream has __cuda_stream__(), as those of PyTorch, \
             CuPy and cuda.core do, or an integer .cuda_stream or .ptr. For a bare \
             handle, use cuda_event.unchecked_stream(handle)",
            object.get_type().fully_qualified_name()?
        ))),
    }
}

fn may_be_stream(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    for class in object.get_type().mro() {
        let name = class.cast::<PyType>()?.name()?.to_str()?.to_lowercase();
        // The last such word is the noun: a `MemoryStream` is a stream, and a `StreamBuffer` is not.
        let (stream, other) =
            (name.rfind("stream"), NOT_STREAMS.iter().filter_map(|word| name.rfind(word)).max());
        if stream != other {
            return Ok(stream > other);
        }
    }
    Ok(true)
}
