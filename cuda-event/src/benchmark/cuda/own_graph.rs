//! Captures a batch of the user's work, and checks that it can be replayed.

use super::graph_nodes;
use crate::cuda::BorrowedStream;
use crate::cuda::driver::{Relaxed, is};
use crate::cuda::graph::{OwnCapture, OwnGraph};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{CU_STREAM_LEGACY, CUresult, CUstreamCaptureMode};

/// Dropping it ends the capture, and discards its work.
pub struct BatchCapture<'a> {
    capture: OwnCapture<'a>,
    stream: BorrowedStream<'a>,
}

impl<'a> BatchCapture<'a> {
    pub fn begin(stream: BorrowedStream<'a>) -> Result<Self> {
        if stream.as_raw().is_null() || stream.as_raw() == CU_STREAM_LEGACY {
            let advice = "the legacy default stream cannot be captured; create a stream";
            return Err(Error::new(ErrorKind::Unsupported, "Benchmark::graph", advice));
        }
        // This mode keeps the closure from freeing memory, and leaves other threads alone.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        Ok(Self { capture: OwnCapture::begin(stream, mode)?, stream })
    }

    /// Whether a call that cannot be captured has made the capture fail.
    pub fn is_spoiled(&self) -> bool {
        self.capture.is_spoiled()
    }

    /// Fails if replaying the work could use memory that has since been freed.
    pub fn end(self) -> Result<BatchGraph<'a>> {
        let Self { capture, stream } = self;
        let graph = capture.end().map_err(explain)?;
        let _entered = stream.enter_context()?;
        let _relaxed = Relaxed::enter()?;
        // SAFETY: the graph is ours alone, and its context is current.
        let work = unsafe { graph_nodes::count_replayable_work(graph.as_raw()) }?;
        Ok(BatchGraph { graph: graph.instantiate()?, stream, work })
    }
}

fn explain(error: Error) -> Error {
    let advice = if is(&error, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
        "the closure cannot be captured: it waited for the device, allocated or freed memory, or \
         used the legacy stream; do that before the benchmark, or leave graph off"
    } else if is(&error, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED) {
        "the closure cannot be captured: it forked another stream and did not join it back; \
         end it with wait_stream"
    } else if is(&error, CUresult::CUDA_ERROR_ILLEGAL_STATE) {
        "the closure cannot be captured: it ended the capture itself; leave graph off"
    } else {
        return error;
    };
    error.explained(ErrorKind::Capturing, advice)
}

/// It must not be launched once the user's code has run again, since that could free what it uses.
pub struct BatchGraph<'a> {
    graph: OwnGraph,
    stream: BorrowedStream<'a>,
    /// How many of its nodes do work.
    pub work: usize,
}

impl BatchGraph<'_> {
    pub fn launch(&mut self) -> Result<()> {
        // SAFETY: the caller of `Benchmark::graph` keeps the work's memory valid.
        unsafe { self.graph.launch(self.stream) }
    }
}
