//! The little that timing needs of a back end.

use crate::error::{Error, ErrorKind, Result};
#[cfg(feature = "opencl")]
use crate::opencl;
use crate::wait::Completion;
use crate::{AsStream, BorrowedStream, Gate, Stream, StreamExt, TimedMarker};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Cuda(BorrowedStream<'a>),
    #[cfg(feature = "opencl")]
    OpenCl(&'a opencl::Queue),
}

pub trait AsTarget {
    #[doc(hidden)]
    fn as_target(&self) -> Target<'_>;
}

impl AsTarget for Target<'_> {
    fn as_target(&self) -> Target<'_> {
        *self
    }
}

impl<S: AsStream + ?Sized> AsTarget for S {
    #[inline]
    fn as_target(&self) -> Target<'_> {
        Target::Cuda(self.as_stream())
    }
}

#[cfg(feature = "opencl")]
macro_rules! queue_targets {
    ($($holder:ty),*) => {$(
        impl AsTarget for $holder {
            fn as_target(&self) -> Target<'_> {
                Target::OpenCl(self)
            }
        }
    )*};
}

#[cfg(feature = "opencl")]
queue_targets!(opencl::Queue, &opencl::Queue, std::sync::Arc<opencl::Queue>);

#[derive(Debug)]
pub(super) enum OwnStream {
    Cuda(Stream),
    #[cfg(feature = "opencl")]
    OpenCl(opencl::Queue),
}

impl OwnStream {
    pub fn target(&self) -> Target<'_> {
        match self {
            Self::Cuda(stream) => stream.as_target(),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => queue.as_target(),
        }
    }
}

/// A point in a stream or queue, with a timestamp.
#[derive(Clone, Debug)]
pub(super) enum Stamp {
    Cuda(TimedMarker),
    #[cfg(feature = "opencl")]
    OpenCl(opencl::Event),
}

pub(super) enum Hold {
    Cuda(Gate),
    #[cfg(feature = "opencl")]
    OpenCl(opencl::timing::Hold),
}

impl<'a> Target<'a> {
    #[inline]
    pub(super) fn stamp(self) -> Result<Stamp> {
        match self {
            Self::Cuda(stream) => stream.mark_timed().map(Stamp::Cuda),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => queue.timed_marker().map(Stamp::OpenCl),
        }
    }

    pub(super) fn hold(self, limit: Duration) -> Result<Hold> {
        match self {
            Self::Cuda(stream) => stream.hold(limit).map(Hold::Cuda),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => opencl::timing::Hold::new(queue, limit).map(Hold::OpenCl),
        }
    }

    pub(super) fn wait_for(self, stamp: &Stamp) -> Result<()> {
        match (self, stamp) {
            (Self::Cuda(stream), Stamp::Cuda(marker)) => stream.wait_event(marker),
            #[cfg(feature = "opencl")]
            (Self::OpenCl(queue), Stamp::OpenCl(event)) => {
                queue.barrier(std::slice::from_ref(event)).map(drop)
            }
            #[cfg(feature = "opencl")]
            _ => Err(mixed_back_ends()),
        }
    }

    pub(super) fn cuda(self) -> Option<BorrowedStream<'a>> {
        match self {
            Self::Cuda(stream) => Some(stream),
            #[cfg(feature = "opencl")]
            Self::OpenCl(_) => None,
        }
    }

    /// Is equal for targets whose stamps can be compared, while their contexts are alive.
    pub(super) fn device(self) -> Result<[usize; 2]> {
        match self {
            Self::Cuda(stream) => Ok([stream.context()?.as_raw().addr(), 0]),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => Ok([queue.raw_context()?.addr(), queue.raw_device()?.addr()]),
        }
    }

    pub(super) fn new_stream_beside(self) -> Result<OwnStream> {
        match self {
            Self::Cuda(stream) => Stream::non_blocking(&stream.context()?).map(OwnStream::Cuda),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => queue.profiling_queue_beside().map(OwnStream::OpenCl),
        }
    }

    pub(super) fn address(self) -> usize {
        match self {
            Self::Cuda(stream) => stream.as_raw().addr(),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => queue.as_raw().addr(),
        }
    }
}

impl Stamp {
    pub fn completion(&self) -> &dyn Completion {
        match self {
            Self::Cuda(marker) => marker,
            #[cfg(feature = "opencl")]
            Self::OpenCl(event) => event,
        }
    }

    /// Both must have finished. It is negative if `self` came first.
    pub fn seconds_after(&self, other: &Self) -> Result<f64> {
        match (other, self) {
            (Self::Cuda(start), Self::Cuda(end)) => {
                Ok(f64::from(end.elapsed_ms_since(start)?) / 1e3)
            }
            #[cfg(feature = "opencl")]
            (Self::OpenCl(start), Self::OpenCl(end)) => {
                Ok(end.timestamps()?.ended.wrapping_sub(start.timestamps()?.ended) as i64 as f64
                    / 1e9)
            }
            #[cfg(feature = "opencl")]
            _ => Err(mixed_back_ends()),
        }
    }

    /// Returns `None` until both have finished.
    pub fn since(&self, start: &Self) -> Result<Option<Duration>> {
        let elapsed = match (start, self) {
            (Self::Cuda(start), Self::Cuda(end)) => end.elapsed_since(start),
            #[cfg(feature = "opencl")]
            (Self::OpenCl(start), Self::OpenCl(end)) => end.ended_since(start),
            #[cfg(feature = "opencl")]
            _ => Err(mixed_back_ends()),
        };
        elapsed.map(Some).or_else(|error: Error| match error.kind() {
            ErrorKind::NotFinished => Ok(None),
            _ => Err(error),
        })
    }
}

#[cfg(feature = "opencl")]
fn mixed_back_ends() -> Error {
    let advice = "CUDA and OpenCL cannot wait for each other on the device; wait on the host";
    Error::new(ErrorKind::WrongContext, "wait_for", advice)
}

impl Hold {
    /// Lets the work run, and returns whether it was held until now.
    pub fn release(self) -> Result<bool> {
        match self {
            Self::Cuda(gate) => gate.open().map(|()| true).or_else(|error| match error.kind() {
                ErrorKind::GateExpired => Ok(false),
                _ => Err(error),
            }),
            #[cfg(feature = "opencl")]
            Self::OpenCl(hold) => hold.release(),
        }
    }
}

/// Makes a type wait as its `end` stamp does.
macro_rules! completes_with_end {
    ($type:ty) => {
        impl $crate::wait::Sealed for $type {
            fn borrowed_source(&self) -> &dyn $crate::wait::Source {
                self.end.completion().borrowed_source()
            }

            fn shared_source(&self) -> ::std::sync::Arc<dyn $crate::wait::Source> {
                self.end.completion().shared_source()
            }
        }

        impl $crate::Completion for $type {}
    };
}
pub(super) use completes_with_end;
