//! The per-thread default stream, whose one handle means another stream on each thread.

use crate::error::{Exception, Result, refusal};
use cuda_event::ErrorKind;
use cuda_event::sys::CU_STREAM_PER_THREAD;
use pyo3::prelude::*;
use std::thread::{self, ThreadId};

/// One thread's default stream, from `per_thread_stream`.
#[pyclass(frozen, module = "cuda_event._native")]
pub struct PerThreadStream {
    pub thread: ThreadId,
}

#[pymethods]
impl PerThreadStream {
    fn __cuda_stream__(&self) -> Result<(usize, usize)> {
        check_thread(self.thread, "__cuda_stream__").map(|()| (0, CU_STREAM_PER_THREAD.addr()))
    }
}

#[pyfunction]
pub fn per_thread_stream() -> PerThreadStream {
    PerThreadStream { thread: thread::current().id() }
}

/// Fails unless this is the thread whose stream is meant.
pub fn check_thread(owner: ThreadId, call: &'static str) -> Result<()> {
    if owner == thread::current().id() {
        return Ok(());
    }
    let advice = "the per-thread stream is another stream on this thread; \
                  stay on the thread that it belongs to, or use a created stream";
    Err(refusal(ErrorKind::InvalidArgument, call, advice))
}

/// The error for another library's per-thread handle, which any thread may have launched through.
pub fn unknown_thread(call: &'static str) -> Exception {
    let advice = "the per-thread handle does not say which thread queued the work; \
                  pass cuda_event.per_thread_stream() on the thread that did, \
                  launch inside a Timer or a benchmark, or use a created stream";
    refusal(ErrorKind::InvalidArgument, call, advice)
}
