//! The graph capture that a stream is in.

use super::stream::BorrowedStream;
use crate::error::Result;
use crate::sys::{CUgraph, CUstreamCaptureStatus};
use std::ptr::{null, null_mut};

/// A graph capture that is under way.
pub(crate) struct Capture {
    /// No other capture in this process has the same.
    pub id: u64,
    pub graph: CUgraph,
}

/// One node of the graph that a capture is making.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CapturedNode {
    capture: u64,
    address: usize,
}

impl BorrowedStream<'_> {
    /// Returns the node that the stream's next work would follow, if it would follow only one.
    pub(crate) fn last_captured_node(self) -> Option<CapturedNode> {
        let _entered = self.enter().ok()?;
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let (mut capture, mut nodes, mut count) = (0, null(), 0);
        // SAFETY: the stream is borrowed from its keeper, and each pointer is to a local or is optional.
        unsafe {
            driver!(cuStreamGetCaptureInfo(
                self.as_raw(),
                &mut status,
                &mut capture,
                null_mut(),
                &mut nodes,
                &mut count
            ))
        }
        .ok()?;
        // SAFETY: the driver lends the list until the next call on this stream.
        (count == 1).then(|| CapturedNode { capture, address: unsafe { *nodes }.addr() })
    }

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
