//! Keeps a program's persisting accesses from surviving a flush.
//!
//! A context sets part of the L2 cache aside for accesses that are marked as persisting, by a
//! stream's window, a launch's attribute or the kernel itself. Overwriting a buffer does not evict
//! those lines. With nothing set aside, they are like any others.

use crate::cuda::BorrowedStream;
use crate::cuda::driver::{Relaxed, is};
use crate::error::Result;
use crate::sys::{CUlimit, CUresult};

const SET_ASIDE: CUlimit = CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE;

/// Sets nothing aside until it is dropped.
pub struct NothingPersists<'a> {
    stream: BorrowedStream<'a>,
    bytes_before: usize,
}

impl<'a> NothingPersists<'a> {
    /// Returns `None` if nothing is set aside anyway.
    pub fn new(stream: BorrowedStream<'a>) -> Result<Option<Self>> {
        let _entered = stream.enter_context()?;
        let _relaxed = Relaxed::enter()?;
        let mut bytes_before = 0;
        // SAFETY: the pointer is to a local, and a live context is current.
        let cleared = unsafe {
            driver!(cuCtxGetLimit(&mut bytes_before, SET_ASIDE)).and_then(|()| match bytes_before {
                0 => Ok(None),
                _ => driver!(cuCtxSetLimit(SET_ASIDE, 0))
                    .map(|()| Some(Self { stream, bytes_before })),
            })
        };
        // Older devices, and parts of a divided one, have no such lines.
        let is_absent = |error| {
            is(error, CUresult::CUDA_ERROR_UNSUPPORTED_LIMIT)
                || is(error, CUresult::CUDA_ERROR_NOT_SUPPORTED)
        };
        if cleared.as_ref().is_err_and(is_absent) { Ok(None) } else { cleared }
    }
}

impl Drop for NothingPersists<'_> {
    fn drop(&mut self) {
        let _entered = self.stream.enter_context();
        let _relaxed = Relaxed::enter();
        // SAFETY: the borrowed stream keeps its context alive.
        let _ = unsafe { driver!(cuCtxSetLimit(SET_ASIDE, self.bytes_before)) };
    }
}
