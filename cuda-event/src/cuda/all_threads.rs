//! Other crates' per-thread handles, which are one value but a different stream on each thread.
//!
//! A task may launch through such a handle on one thread, and mark it on another. The legacy
//! stream is ordered with every thread's stream, so markers, their waits and gates go there.

use super::codes::is;
use super::stream::BorrowedStream;
use crate::error::Result;
use crate::sys::{CUresult, CUstream_flags};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Returns a stream that is ordered with all that any thread queues through the handle.
#[inline]
pub(super) fn covering_all_threads(stream: BorrowedStream<'_>) -> Result<BorrowedStream<'_>> {
    if stream.spans_threads() { legacy_unless_harmful(stream) } else { Ok(stream) }
}

/// The legacy stream is also ordered with created blocking streams. Using it would invalidate a
/// capture on any of those, or wait behind a gate there that the caller has yet to open.
fn legacy_unless_harmful(stream: BorrowedStream<'_>) -> Result<BorrowedStream<'_>> {
    let (legacy, _entered) = (stream.legacy(), stream.enter()?);
    let captured = legacy.capturing().or_else(|error| {
        if is(&error, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) { Ok(true) } else { Err(error) }
    })?;
    let gates = stream.context()?.state().extras.get::<BlockingGates>();
    let gated = gates.is_some_and(|gates| gates.closed.load(SeqCst) > 0);
    Ok(if captured || gated { stream } else { legacy })
}

/// Counts one context's closed gates on created blocking streams.
#[derive(Debug, Default)]
pub(super) struct BlockingGates {
    closed: AtomicUsize,
}

impl BlockingGates {
    /// Returns the count that a gate on `stream` belongs in, if any.
    pub fn of(stream: BorrowedStream<'_>) -> Result<Option<Arc<Self>>> {
        if !stream.is_created() {
            return Ok(None);
        }
        let mut flags = 0;
        // SAFETY: the stream is borrowed from its keeper, and the pointer is to a local.
        unsafe { driver!(cuStreamGetFlags(stream.as_raw(), &mut flags)) }?;
        if flags & CUstream_flags::CU_STREAM_NON_BLOCKING.0 != 0 {
            return Ok(None);
        }
        stream.context()?.state().extras.get_or_try_init(|| Ok(Self::default())).map(Some)
    }

    pub fn add(&self) {
        self.closed.fetch_add(1, SeqCst);
    }

    pub fn remove(&self) {
        self.closed.fetch_sub(1, SeqCst);
    }
}
