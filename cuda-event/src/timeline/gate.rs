//! Holds either kind of timeline from the host, for a limited time.

use super::borrowed::BorrowedTimeline;
#[cfg(feature = "opencl")]
use super::opencl_gate::QueueGate;
use crate::cuda::Gate;
use crate::error::{ErrorKind, Result};
use std::time::Duration;

/// Holds later work until it is opened or dropped, or until its limit has passed. The limit fails
/// no later work: only `open` tells of it.
pub(crate) enum TimelineGate {
    Cuda(Gate),
    #[cfg(feature = "opencl")]
    OpenCl(QueueGate),
}

impl TimelineGate {
    pub fn close(timeline: BorrowedTimeline<'_>, limit: Duration) -> Result<Self> {
        match timeline {
            BorrowedTimeline::Cuda(stream) => Gate::close_unlisted(stream, limit).map(Self::Cuda),
            #[cfg(feature = "opencl")]
            BorrowedTimeline::OpenCl(queue) => QueueGate::close(queue, limit).map(Self::OpenCl),
        }
    }

    /// Lets the work run. Returns false if the limit had already done so.
    pub fn open(self) -> Result<bool> {
        match self {
            Self::Cuda(gate) => match gate.open() {
                Err(error) if error.kind() == ErrorKind::GateExpired => Ok(false),
                opened => opened.map(|()| true),
            },
            #[cfg(feature = "opencl")]
            Self::OpenCl(gate) => gate.open(),
        }
    }
}
