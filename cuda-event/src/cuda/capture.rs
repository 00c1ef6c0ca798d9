//! The graph capture that a stream is in.

use super::stream::BorrowedStream;
use crate::error::Result;
use crate::sys::{CUgraph, CUstreamCaptureStatus};
use std::ptr::null_mut;

/// A graph capture that is under way.
pub(crate) struct Capture {
    /// No other capture in this process has the same.
    pub id: u64,
    pub graph: CUgraph,
}

impl BorrowedStream<'_> {
    /// Returns the capture that the stream is in, if there is one and it is still valid.
    pub(crate) fn capture(self) -> Result<Option<Capture>> {
        let _entered = self.enter()?;
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let mut capture = Capture { id: 0, graph: null_mut() };
        let Capture { id, graph } = &mut capture;
        // SAFETY: the stream is borrowed from its keeper, and each pointer is to a local or is optional.
        unsafe {
            driver!(cuStreamGetCaptureInfo(
                self.as_raw(),
                &mut status,
                id,
                graph,
                null_mut(),
                null_mut()
            ))
        }?;
        Ok((status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE).then_some(capture))
    }
}
