//! What a call waits for, or adds work to.

use crate::driver;
use cuda_event::sys::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUstream};
use std::fmt;

/// Tells a live stream from all others. A default stream's handle alone does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamId {
    Created(usize),
    Legacy { context: usize },
    PerThread { context: usize, thread: libc::pthread_t },
}

impl StreamId {
    /// The caller has replaced null with the default stream that it means.
    pub fn of(stream: CUstream) -> Self {
        let context = || driver::current_context().addr();
        if stream == CU_STREAM_LEGACY {
            Self::Legacy { context: context() }
        } else if stream == CU_STREAM_PER_THREAD {
            // SAFETY: this call has no conditions.
            Self::PerThread { context: context(), thread: unsafe { libc::pthread_self() } }
        } else {
            Self::Created(stream.addr())
        }
    }

    /// Returns a number that spreads streams over the shards of a table.
    pub fn address(self) -> usize {
        match self {
            Self::Created(address) | Self::Legacy { context: address } => address,
            Self::PerThread { thread, .. } => thread as usize,
        }
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Created(handle) => write!(f, "stream {handle:#x}"),
            Self::Legacy { .. } => f.write_str("the default stream"),
            Self::PerThread { .. } => f.write_str("a per-thread default stream"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Stream(StreamId),
    Event(usize),
    Context(usize),
}

impl Target {
    pub fn current_context() -> Self {
        Self::Context(driver::current_context().addr())
    }
}
