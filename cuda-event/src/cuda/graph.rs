//! Graphs that this crate captures and replays, and that nobody else sees.

use super::context::Context;
use super::driver::{Handle, Relaxed};
use super::stream::BorrowedStream;
use crate::error::Result;
use crate::sys::{CUgraph, CUgraphExec, CUstreamCaptureMode};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

/// A capture that we began. Dropping it ends the capture, and discards its work.
pub struct OwnCapture<'a>(BorrowedStream<'a>);

impl<'a> OwnCapture<'a> {
    pub fn begin(stream: BorrowedStream<'a>, mode: CUstreamCaptureMode) -> Result<Self> {
        let _entered = stream.enter()?;
        // SAFETY: the stream is borrowed from its keeper.
        unsafe { driver!(cuStreamBeginCapture(stream.as_raw(), mode)) }?;
        Ok(Self(stream))
    }

    /// Whether a call that cannot be captured has made the capture fail.
    pub fn is_spoiled(&self) -> bool {
        matches!(self.0.capture(), Ok(None))
    }

    pub fn end(self) -> Result<CapturedGraph<'a>> {
        let _entered = self.0.enter()?;
        ManuallyDrop::new(self).end_capture()
    }

    /// The caller has entered the stream.
    fn end_capture(&self) -> Result<CapturedGraph<'a>> {
        let mut graph = CapturedGraph { raw: null_mut(), stream: self.0 };
        // SAFETY: the stream is borrowed from its keeper, and the pointer is to a local.
        unsafe { driver!(cuStreamEndCapture(self.0.as_raw(), &mut graph.raw)) }?;
        Ok(graph)
    }
}

impl Drop for OwnCapture<'_> {
    fn drop(&mut self) {
        let _ = self.0.enter().and_then(|_entered| self.end_capture());
    }
}

pub struct CapturedGraph<'a> {
    /// Null if the capture failed.
    raw: CUgraph,
    stream: BorrowedStream<'a>,
}

impl CapturedGraph<'_> {
    pub fn as_raw(&self) -> CUgraph {
        self.raw
    }

    pub fn instantiate(self) -> Result<OwnGraph> {
        let context = self.stream.context()?;
        let entered = context.enter()?;
        let _relaxed = Relaxed::enter()?;
        let mut executable = null_mut();
        // SAFETY: the graph is ours alone, its context is current, and the pointer is to a local.
        unsafe { driver!(cuGraphInstantiate(&mut executable, self.raw, 0)) }?;
        drop(entered);
        Ok(OwnGraph { executable: Handle(executable), context })
    }
}

impl Drop for CapturedGraph<'_> {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the handle is ours.
            let _ = unsafe { driver!(cuGraphDestroy(self.raw)) };
        }
    }
}

pub struct OwnGraph {
    executable: Handle<CUgraphExec>,
    context: Context,
}

impl OwnGraph {
    /// Captures our own kernels. The relaxed mode leaves every other call and capture alone.
    pub fn of(stream: BorrowedStream<'_>, queue_work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let capture =
            OwnCapture::begin(stream, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        queue_work()?;
        capture.end()?.instantiate()
    }

    /// It takes `&mut self`, since only one thread at a time may use a graph.
    ///
    /// # Safety
    ///
    /// Whatever the captured work uses must still be valid.
    pub unsafe fn launch(&mut self, stream: BorrowedStream<'_>) -> Result<()> {
        let _entered = stream.enter_context()?;
        // SAFETY: the graph is ours, and the caller vouches for its work.
        unsafe { driver!(cuGraphLaunch(self.executable.0, stream.as_raw())) }
    }
}

impl Drop for OwnGraph {
    fn drop(&mut self) {
        if self.context.was_reset() {
            return;
        }
        let _entered = self.context.enter();
        let _relaxed = Relaxed::enter();
        // SAFETY: the handle is ours, and the driver lets running launches finish.
        let _ = unsafe { driver!(cuGraphExecDestroy(self.executable.0)) };
    }
}
