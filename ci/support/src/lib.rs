//! The examples' support code, as a crate. It stays beside them, so that those in the published
//! package build too.

#[macro_use]
#[path = "../../../cuda-event/examples/support/mod.rs"]
mod source;

mod early;

pub use early::EarlyKernel;
pub use source::*;

use cuda_event::{Error, Stream, sys};
use std::ptr::null_mut;

/// `Benchmark::graph`, for tests and benchmarks.
pub trait WithGraph {
    #[must_use]
    fn with_graph(self, graph: bool) -> Self;
}

impl WithGraph for cuda_event::Benchmark {
    fn with_graph(self, graph: bool) -> Self {
        // SAFETY: the tests and benchmarks free nothing while a graph of theirs is being replayed.
        unsafe { self.graph(graph) }
    }
}

/// Returns an executable of the captured graph, and one of its clone.
pub fn two_copies(
    stream: &Stream,
    queue_work: impl FnOnce() -> Result<(), Error>,
) -> Result<[Graph; 2], Error> {
    let (mode, mut graphs) =
        (sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL, [null_mut(); 2]);
    // SAFETY: the stream is alive, and each graph is destroyed once, after its last use.
    unsafe {
        cuda!(cuStreamBeginCapture(stream.as_raw(), mode))?;
        queue_work().and(cuda!(cuStreamEndCapture(stream.as_raw(), &mut graphs[0])))?;
        cuda!(cuGraphClone(&mut graphs[1], graphs[0]))?;
        Ok([Graph::instantiate(graphs[0])?, Graph::instantiate(graphs[1])?])
    }
}
