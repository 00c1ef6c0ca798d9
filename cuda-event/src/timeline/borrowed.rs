//! One type for a CUDA stream or an OpenCL queue.

use super::stamp::Stamp;
use crate::cuda::{AsStream, BorrowedStream, Marker, Stream, StreamExt, TimedMarker};
use crate::error::{Error, ErrorKind, Result};
#[cfg(feature = "opencl")]
use crate::opencl;
use crate::wait::Key;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// A borrowed stream or command queue.
#[derive(Clone, Copy, Debug)]
pub enum BorrowedTimeline<'a> {
    Cuda(BorrowedStream<'a>),
    #[cfg(feature = "opencl")]
    OpenCl(&'a opencl::Queue),
}

/// Two timelines have the same id if their stamps can be compared, while their contexts live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeviceId {
    context: u64,
    device: usize,
}

impl<'a> BorrowedTimeline<'a> {
    /// Returns the CUDA stream, or `None` for an OpenCL queue.
    #[inline]
    pub(crate) fn stream(self) -> Option<BorrowedStream<'a>> {
        match self {
            Self::Cuda(stream) => Some(stream),
            #[cfg(feature = "opencl")]
            Self::OpenCl(_) => None,
        }
    }

    /// See [`BorrowedStream::on_this_thread`].
    #[inline]
    pub(crate) fn on_this_thread(self) -> Self {
        self.stream().map_or(self, |stream| Self::Cuda(stream.on_this_thread()))
    }

    /// Records a stamp after all the work so far, and before all later work.
    ///
    /// `key` says what kind of step ends there. OpenCL's waits have no use for it.
    #[inline]
    pub(crate) fn stamp(self, key: Option<Key>) -> Result<Stamp> {
        Ok(match self {
            Self::Cuda(stream) => Stamp::Cuda(TimedMarker(Marker::record(stream, true, key)?)),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => Stamp::OpenCl(queue.enqueue_stamp()?),
        })
    }

    /// Makes later work wait for `stamp`, on the device.
    pub(crate) fn wait_for(self, stamp: &Stamp) -> Result<()> {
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

    /// Creates a timeline on the same device, whose work waits for no other's.
    pub(crate) fn new_beside(self) -> Result<OwnedTimeline> {
        Ok(match self {
            Self::Cuda(stream) => Box::new(Stream::non_blocking(&stream.context()?)?),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => Box::new(queue.profiling_queue_beside()?),
        })
    }

    /// Returns a number that tells this timeline from the other live ones of its device.
    pub(crate) fn address(self) -> usize {
        match self {
            Self::Cuda(stream) => stream.as_raw().addr(),
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => queue.as_raw().addr(),
        }
    }

    pub(crate) fn device(self) -> Result<DeviceId> {
        Ok(match self {
            // The primary context keeps its handle through a reset, but not its id.
            Self::Cuda(stream) => DeviceId { context: stream.context()?.state().id, device: 0 },
            #[cfg(feature = "opencl")]
            Self::OpenCl(queue) => DeviceId {
                context: queue.raw_context()?.addr() as u64,
                device: queue.raw_device()?.addr(),
            },
        })
    }
}

pub(crate) fn mixed_back_ends() -> Error {
    let advice = "CUDA and OpenCL cannot wait for each other on the device; wait on the host";
    Error::new(ErrorKind::WrongContext, "wait_for", advice)
}

/// Seals [`Timeline`](crate::Timeline).
pub trait AsTimeline {
    #[doc(hidden)]
    fn as_timeline(&self) -> BorrowedTimeline<'_>;

    /// See [`AsStream::share_stream`].
    #[doc(hidden)]
    fn share_timeline(&self) -> Option<Arc<dyn AsStream + Send + Sync>> {
        None
    }
}

impl AsTimeline for BorrowedTimeline<'_> {
    fn as_timeline(&self) -> BorrowedTimeline<'_> {
        *self
    }
}

impl<S: AsStream + ?Sized> AsTimeline for S {
    #[inline]
    fn as_timeline(&self) -> BorrowedTimeline<'_> {
        BorrowedTimeline::Cuda(self.as_stream())
    }

    fn share_timeline(&self) -> Option<Arc<dyn AsStream + Send + Sync>> {
        self.share_stream()
    }
}

/// A generic impl would overlap with the one for streams, so each pointer is listed.
#[cfg(feature = "opencl")]
macro_rules! queue_timelines {
    (each: $($holder:ty),*) => {$(
        impl AsTimeline for $holder {
            fn as_timeline(&self) -> BorrowedTimeline<'_> {
                BorrowedTimeline::OpenCl(self)
            }
        }
    )*};
    ($($holder:ty),*) => {
        queue_timelines!(each: opencl::Queue $(, $holder, &$holder)*);
    };
}

#[cfg(feature = "opencl")]
queue_timelines!(
    &opencl::Queue,
    &mut opencl::Queue,
    Box<opencl::Queue>,
    std::rc::Rc<opencl::Queue>,
    Arc<opencl::Queue>
);

/// A stream or command queue of our own.
pub(crate) type OwnedTimeline = Box<dyn AsTimeline + Send + Sync + UnwindSafe + RefUnwindSafe>;
