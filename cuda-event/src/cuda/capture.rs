//! The graph capture that a stream is in.

use super::stream::BorrowedStream;
use crate::error::Result;
use crate::sys::{
    CUgraph, CUgraphNode, CUstreamCaptureStatus, CUstreamUpdateCaptureDependencies_flags,
};
use std::ptr::{null, null_mut};

/// A graph capture that is under way.
pub(crate) struct Capture {
    /// No other capture in this process has the same.
    pub id: u64,
    pub graph: CUgraph,
    /// The nodes that the stream's next node will follow. The list is the driver's, and is valid
    /// until the next call on the stream.
    last_nodes: *const CUgraphNode,
    last_node_count: usize,
}

impl BorrowedStream<'_> {
    /// Returns the capture that the stream is in, if there is one and it is still valid.
    pub(crate) fn capture(self) -> Result<Option<Capture>> {
        let _entered = self.enter()?;
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let mut capture =
            Capture { id: 0, graph: null_mut(), last_nodes: null(), last_node_count: 0 };
        let Capture { id, graph, last_nodes, last_node_count: count } = &mut capture;
        // SAFETY: the stream is borrowed from its keeper, and the pointers are to locals.
        unsafe {
            driver!(cuStreamGetCaptureInfo(
                self.as_raw(),
                &mut status,
                id,
                graph,
                last_nodes,
                count
            ))
        }?;
        Ok((status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE).then_some(capture))
    }

    /// Lets the capture end even if the node that was just added is never joined back.
    ///
    /// The driver does not require that of a node that has been taken out of a stream's
    /// dependencies. Putting it back keeps later work behind it, and a replay still waits for it.
    pub(crate) fn excuse_last_node_from_joining(self) -> Result<()> {
        let Some(capture) = self.capture()?.filter(|it| it.last_node_count == 1) else {
            return Ok(());
        };
        let _entered = self.enter()?;
        let set = CUstreamUpdateCaptureDependencies_flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES.0;
        // SAFETY: the stream is borrowed from its keeper, and its list of one node is read first.
        unsafe {
            let mut node = capture.last_nodes.read();
            driver!(cuStreamUpdateCaptureDependencies(self.as_raw(), null_mut(), 0, set))?;
            driver!(cuStreamUpdateCaptureDependencies(self.as_raw(), &mut node, 1, set))
        }
    }
}
