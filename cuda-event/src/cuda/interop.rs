//! Other crates' streams and events.

use super::context::Context;
use super::dependency::{Awaited, HasEvent};
use super::driver::{Owner, PeerContext};
use super::event::{BorrowedEvent, Event};
use super::stream::{AsStream, BorrowedStream};
use crate::error::Error;
use crate::sys::CUcontext;
use std::sync::Arc;

/// These crates name their accessors alike, and each has its own copy of the handle types.
macro_rules! peer {
    ($context:ty, $stream:ty, $event:ty) => {
        impl PeerContext for Arc<$context> {
            fn raw(&self) -> CUcontext {
                self.cu_ctx().cast()
            }

            fn owner(&self) -> Owner {
                // SAFETY: the context is that object's own.
                unsafe { Owner::foreign(self.clone(), self.raw()) }
            }
        }

        /// Shares the other crate's context, and keeps it alive.
        impl TryFrom<&Arc<$context>> for Context {
            type Error = Error;

            fn try_from(context: &Arc<$context>) -> Result<Self, Error> {
                Self::of_peer(context)
            }
        }

        impl AsStream for $stream {
            fn as_stream(&self) -> BorrowedStream<'_> {
                // SAFETY: the borrow keeps the stream, and the context that it names, alive.
                unsafe { BorrowedStream::of_peer(self.context(), self.cu_stream().cast()) }
            }

            fn share_arc(self: Arc<Self>) -> Option<Arc<dyn AsStream + Send + Sync>> {
                Some(self)
            }
        }

        impl HasEvent for $event {
            fn awaited(&self) -> Awaited<'_> {
                // SAFETY: the borrow keeps the event, and its context, alive.
                Awaited::Event(unsafe { BorrowedEvent::from_raw(self.cu_event().cast()) })
            }
        }

        /// Shares the other crate's event, which gains deadlines, callbacks and `.await`.
        impl TryFrom<Arc<$event>> for Event {
            type Error = Error;

            fn try_from(event: Arc<$event>) -> Result<Self, Error> {
                let context = Context::of_peer(event.context())?;
                let raw = event.cu_event().cast();
                // SAFETY: the event is in that context, and is destroyed only with its owner.
                Ok(unsafe { Self::from_raw_with_owner(&context, raw, event) })
            }
        }
    };
}

#[cfg(feature = "cudarc-0_19")]
peer!(
    cudarc_0_19::driver::CudaContext,
    cudarc_0_19::driver::CudaStream,
    cudarc_0_19::driver::CudaEvent
);

#[cfg(feature = "cuda-core-0_5")]
peer!(cuda_core_0_5::Context, cuda_core_0_5::Stream, cuda_core_0_5::Event);
