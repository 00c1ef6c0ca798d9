//! The name of a stream.

use crate::driver::Handle;
use std::fmt;

/// Tells a live stream from all others. A default stream's handle alone does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamId {
    Created(Handle),
    Legacy { context: Handle },
    PerThread { context: Handle, thread: libc::pthread_t },
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Created(Handle(handle)) => write!(f, "stream {handle:#x}"),
            Self::Legacy { .. } => f.write_str("the default stream"),
            Self::PerThread { .. } => f.write_str("a per-thread default stream"),
        }
    }
}
