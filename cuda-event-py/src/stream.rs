//! Other libraries' stream objects.

use crate::context;
use crate::device::{Device, device_of_default_stream};
use crate::error::{Exception, Result, refusal};
use crate::per_thread::{PerThreadStream, check_thread, unknown_thread};
use crate::python_call::Function;
use cuda_event::sys::{CU_STREAM_PER_THREAD, CUstream};
use cuda_event::{AsStream, BorrowedStream, Context, ErrorKind};
use handle::handle_of;
use pyo3::prelude::*;
use pytorch::PyTorchStream;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

mod handle;
mod pytorch;

/// A stream's handle and context, with the object that keeps the handle alive.
pub struct Stream {
    handle: usize,
    context: Context,
    /// The device that was named for a default stream.
    device: Option<usize>,
    object: Py<PyAny>,
    /// Whose stream the per-thread handle means. For another library's, the first use decides.
    thread: OnceLock<ThreadId>,
    /// For a track on one of PyTorch's streams, the function that gives its current stream's handle.
    pytorchs_current: Option<Py<PyAny>>,
    /// Whether it is a track's stream, and will never be destroyed.
    is_lasting: bool,
}

/// One of PyTorch's streams, which it never destroys.
struct LastingStream {
    handle: usize,
    context: Context,
}

impl Stream {
    /// Reads the stream of a call about work that any thread may queue.
    ///
    /// `device` matters only for a default stream, since any other knows its own.
    pub fn of(
        object: &Bound<'_, PyAny>,
        device: Option<Device>,
        call: &'static str,
    ) -> Result<Self> {
        let handle = handle_of(object)?;
        if handle == CU_STREAM_PER_THREAD.addr() && !object.is_instance_of::<PerThreadStream>() {
            return Err(unknown_thread(call));
        }
        Self::with_handle(object, handle, device, call)
    }

    /// Reads the stream of a call that launches and marks on one thread, so any handle will do.
    pub fn launched_here(
        object: &Bound<'_, PyAny>,
        device: Option<Device>,
        call: &'static str,
    ) -> Result<Self> {
        Self::with_handle(object, handle_of(object)?, device, call)
    }

    fn with_handle(
        object: &Bound<'_, PyAny>,
        handle: usize,
        device: Option<Device>,
        call: &'static str,
    ) -> Result<Self> {
        let mut thread = OnceLock::new();
        if let Ok(requested) = object.cast_exact::<PerThreadStream>() {
            check_thread(requested.get().thread, call)?;
            thread = requested.get().thread.into();
        }
        let is_default = handle <= CU_STREAM_PER_THREAD.addr();
        let device = if is_default { device_of(object, device)? } else { None };
        let context = if is_default {
            context::for_default_stream(object.py(), device)?.ok_or_else(no_device)?
        } else {
            // SAFETY: by giving the handle, the object says that it keeps a live stream, and so
            // that stream's context.
            unsafe { Context::of_stream(handle as CUstream, object.clone().unbind()) }?
        };
        Ok(Self {
            handle,
            context,
            device,
            object: object.clone().unbind(),
            thread,
            pytorchs_current: None,
            is_lasting: false,
        })
    }

    pub fn for_track(self, py: Python<'_>) -> PyResult<Self> {
        static READ: Function = Function::new("cuda_event._streams", "read_pytorchs");
        let (pytorchs_current, is_lasting) = READ.call(py, (&self.object,))?.extract()?;
        Ok(Self { pytorchs_current, is_lasting, ..self })
    }

    /// PyTorch queues work in its current stream, so a scope on any other would read zero.
    pub fn check_is_current(&self, py: Python<'_>, call: &'static str) -> Result<()> {
        let Some(current) = &self.pytorchs_current else { return Ok(()) };
        if current.call0(py)?.extract::<usize>(py)? == self.handle {
            return Ok(());
        }
        let advice = "the track's stream is not PyTorch's current one, so the scope would miss \
                      the work; enter torch.cuda.stream(stream) first, or use \
                      cuda_event.torch.scope, which follows the current stream";
        Err(refusal(ErrorKind::InvalidArgument, call, advice))
    }

    pub fn is_lasting(&self) -> bool {
        self.is_lasting
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn object(&self) -> &Py<PyAny> {
        &self.object
    }

    /// Some stream objects can be closed, so a kept one is asked for its handle before each use.
    pub fn check_still_open(&self, py: Python<'_>, call: &'static str) -> Result<()> {
        if self.is_lasting || handle_of(self.object.bind(py))? == self.handle {
            return Ok(());
        }
        let advice = "the stream was closed or changed its handle; keep it open while it is in use";
        Err(refusal(ErrorKind::InvalidArgument, call, advice))
    }

    /// A default stream's handle means what the calling thread makes it mean, so a kept one is
    /// checked before each use.
    pub fn check_same_stream(&self, py: Python<'_>, call: &'static str) -> Result<()> {
        if self.handle > CU_STREAM_PER_THREAD.addr() {
            return Ok(());
        }
        if self.handle == CU_STREAM_PER_THREAD.addr() {
            check_thread(*self.thread.get_or_init(|| thread::current().id()), call)?;
        }
        if context::for_default_stream(py, self.device)?.is_none_or(|it| it == self.context) {
            return Ok(());
        }
        let advice = "the default stream is another stream now that another context is current; \
                      make the timer or track in the context that the work uses, \
                      or use a created stream";
        Err(refusal(ErrorKind::WrongContext, call, advice))
    }
}

fn device_of(default_stream: &Bound<'_, PyAny>, named: Option<Device>) -> Result<Option<usize>> {
    match PyTorchStream::of(default_stream)? {
        Some(stream) if named.is_none() => Ok(stream.device()?),
        _ => device_of_default_stream(default_stream, named),
    }
}

fn no_device() -> Exception {
    let advice = "a default stream's handle names no device, and this thread has no current \
                  context; pass device=";
    refusal(ErrorKind::InvalidArgument, "finding the stream's device", advice)
}

impl AsStream for Stream {
    fn as_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: the object keeps the stream alive, and the context is the stream's own.
        unsafe { BorrowedStream::from_raw(&self.context, self.handle as CUstream) }
    }

    /// Other libraries' streams can be closed at any moment, and a watchdog would not know.
    fn share_stream(&self) -> Option<Arc<dyn AsStream + Send + Sync>> {
        if !self.is_lasting {
            return self.as_stream().share_stream();
        }
        Some(Arc::new(LastingStream { handle: self.handle, context: self.context.clone() }))
    }
}

impl AsStream for LastingStream {
    fn as_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: the stream lives as long as its context.
        unsafe { BorrowedStream::from_raw(&self.context, self.handle as CUstream) }
    }
}
