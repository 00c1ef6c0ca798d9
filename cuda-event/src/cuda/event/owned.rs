//! An event that we own, or share with another crate.

use super::borrowed::BorrowedEvent;
use super::flags::EventFlags;
use super::raw::to_duration;
use super::shared::EventOwnership;
use super::tracked::TrackedEvent;
use crate::cuda::context::Context;
use crate::cuda::driver::{Owner, is};
use crate::cuda::stream::AsStream;
use crate::error::{Error, ErrorKind, Result};
use crate::identity::identified_by_handle;
use crate::sys::{CUevent, CUresult};
use crate::wait::{Completion, Sealed, Source, awaitable};
use std::sync::Arc;
use std::time::Duration;

/// The driver's event: reusable, with flags.
///
/// It stands for the work before its latest [`record`](Self::record). Until the first, it is
/// complete, and waiting for it does nothing. Dropping a pending event returns at once. None of its
/// calls harms a graph capture, on this thread or another, unless one thread asks about the event
/// just as another records it in that capture.
///
/// It is also a [`Completion`](crate::Completion), and learns how long its waits take. For one
/// particular point, a [`Marker`](crate::Marker) is simpler.
///
/// ```
/// use cuda_event::{Context, Event, Stream};
///
/// let ctx = Context::primary(0)?;
/// let (stream, start, end) = (Stream::new(&ctx)?, Event::new(&ctx)?, Event::new(&ctx)?);
/// start.record(&stream)?;
/// end.record(&stream)?;
/// end.synchronize()?;
/// assert!(end.elapsed_since(&start)?.as_secs() < 10);
/// # Ok::<(), cuda_event::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "CUevent", alias = "cudaEvent_t", alias = "cv::cuda::Event")]
#[doc(alias = "cuEventDestroy", alias = "cudaEventDestroy")]
pub struct Event {
    pub(crate) tracked: TrackedEvent,
}

impl Event {
    /// Creates a timed event, as `cudaEventCreate` does.
    #[inline]
    #[doc(alias = "cudaEventCreate")]
    pub fn new(context: &Context) -> Result<Self, Error> {
        Self::with_flags(context, EventFlags::DEFAULT)
    }

    /// Creates an event.
    ///
    /// # Errors
    ///
    /// [`UnknownFlags`](ErrorKind::UnknownFlags) or
    /// [`TimedInterprocess`](ErrorKind::TimedInterprocess).
    #[inline]
    #[doc(alias = "cuEventCreate", alias = "cudaEventCreateWithFlags", alias = "Event::Event")]
    pub fn with_flags(context: &Context, flags: EventFlags) -> Result<Self, Error> {
        let raw = flags.create_event(context)?;
        // SAFETY: the event is new, and in that context.
        Ok(unsafe { Self::from_raw(context, raw.0) }.known_to_have(flags))
    }

    /// Takes ownership of a `CUevent` or a `cudaEvent_t`, which are the same type.
    ///
    /// # Safety
    ///
    /// `raw` must be a valid event of `context` that nothing else will destroy.
    #[inline]
    #[doc(alias = "wrapEvent")]
    pub unsafe fn from_raw(context: &Context, raw: CUevent) -> Self {
        // SAFETY: the caller gives the event to us.
        let tracked = unsafe { TrackedEvent::new(context, raw, EventOwnership::Us) };
        Self { tracked }
    }

    /// Uses another library's event, which `owner` keeps alive. That library's records are not seen,
    /// so a wait means whichever is the latest. The owner may be dropped on the callback thread.
    ///
    /// # Safety
    ///
    /// `raw` must be a valid event until `owner` is dropped.
    pub unsafe fn from_raw_with_owner(
        context: &Context,
        raw: CUevent,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        // SAFETY: the event holds `context` for as long as it holds the owner.
        let _owner = unsafe { Owner::foreign(Arc::new(owner), context.as_raw()) };
        // SAFETY: the caller vouches for the owner.
        let tracked = unsafe { TrackedEvent::new(context, raw, EventOwnership::Peer { _owner }) };
        Self { tracked }
    }

    #[inline]
    pub(crate) fn known_to_have(mut self, flags: EventFlags) -> Self {
        self.tracked.flags = Some(flags);
        self
    }

    /// Gives the handle away. The caller must destroy it, and keep its context alive until then.
    ///
    /// Futures and callbacks that still wait for it end with an error. An event that came from
    /// another crate remains that crate's to destroy.
    #[must_use = "the event leaks unless it is destroyed"]
    pub fn into_raw(self) -> CUevent {
        self.tracked.into_raw()
    }

    /// Returns the driver's handle, which is valid while `self` is.
    #[inline]
    #[doc(alias = "getEvent")]
    pub fn as_raw(&self) -> CUevent {
        self.tracked.raw().as_raw()
    }

    /// Borrows the event, to use it with others that are borrowed.
    #[inline]
    pub fn as_borrowed(&self) -> BorrowedEvent<'_> {
        BorrowedEvent::of(&self.tracked)
    }

    /// Returns the flags that the event was created with, or `None` for an adopted handle or
    /// another crate's event, since the driver does not say.
    pub fn flags(&self) -> Option<EventFlags> {
        self.tracked.flags
    }

    /// Returns the event's context.
    pub fn context(&self) -> &Context {
        self.tracked.context()
    }

    /// Makes the event stand for the work so far in `stream`, replacing any earlier record.
    ///
    /// Waits that are in progress never end early because of this. If their work has finished,
    /// they succeed. If not, they go on to the new record when it is in the same stream, and
    /// otherwise fail with [`RecordedAgain`](ErrorKind::RecordedAgain).
    ///
    /// In a capture, the record is only an edge for [`wait_event`](crate::StreamExt::wait_event).
    /// Until the next record, asking about it gives [`CapturedEvent`](ErrorKind::CapturedEvent).
    ///
    /// # Errors
    ///
    /// [`WrongContext`](ErrorKind::WrongContext) if the stream is in another context.
    #[inline]
    #[doc(alias = "cuEventRecord", alias = "cudaEventRecord", alias = "Event::record")]
    pub fn record(&self, stream: impl AsStream) -> Result<(), Error> {
        self.as_borrowed().record(stream)
    }

    /// Returns whether the work before the latest record has finished. Does not wait.
    ///
    /// # Errors
    ///
    /// Fails if the driver reports a fault, which may come from earlier GPU work.
    #[inline]
    #[doc(alias = "cuEventQuery", alias = "cudaEventQuery", alias = "queryIfComplete")]
    pub fn is_complete(&self) -> Result<bool, Error> {
        self.as_borrowed().is_complete()
    }

    /// Blocks in the driver until the work before the latest record has finished.
    ///
    /// It spins unless the event has [`BLOCKING_SYNC`](EventFlags::BLOCKING_SYNC). For a deadline,
    /// use [`Completion`](crate::Completion).
    ///
    /// # Errors
    ///
    /// Fails if the driver reports a fault, which may come from earlier GPU work.
    #[inline]
    #[doc(alias = "cuEventSynchronize", alias = "cudaEventSynchronize")]
    #[doc(alias = "waitForCompletion")]
    pub fn synchronize(&self) -> Result<(), Error> {
        self.as_borrowed().synchronize()
    }

    /// Returns the device time from `start` to `self`. Never blocks.
    ///
    /// # Errors
    ///
    /// [`Untimed`](ErrorKind::Untimed), [`Unrecorded`](ErrorKind::Unrecorded),
    /// [`NotFinished`](ErrorKind::NotFinished), [`Swapped`](ErrorKind::Swapped) or
    /// [`WrongContext`](ErrorKind::WrongContext). The flags of an adopted handle are unknown, so
    /// for it the first two are both [`InvalidArgument`](ErrorKind::InvalidArgument).
    #[inline]
    #[doc(alias = "cuEventElapsedTime", alias = "cudaEventElapsedTime", alias = "elapsedTime")]
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration, Error> {
        to_duration(self.elapsed_ms_since(start)?)
    }

    /// Returns the driver's milliseconds from `start` to `self`, negative if `self` came first.
    #[inline]
    pub fn elapsed_ms_since(&self, start: &Self) -> Result<f32, Error> {
        let elapsed = self.as_borrowed().elapsed_ms_since(start.as_borrowed());
        elapsed.map_err(|error| self.explain_elapsed(start, error))
    }

    /// Names the cause, since the driver gives one code for three different mistakes.
    #[cold]
    fn explain_elapsed(&self, start: &Self, error: Error) -> Error {
        let flags = [self.flags(), start.flags()];
        if !is(&error, CUresult::CUDA_ERROR_INVALID_HANDLE) {
            error
        } else if self.context() != start.context() {
            let advice = "the events belong to different contexts; create both in one";
            error.explained(ErrorKind::WrongContext, advice)
        } else if flags.iter().flatten().any(|flags| flags.contains(EventFlags::DISABLE_TIMING)) {
            let advice = "an event has no timestamp; create both without DISABLE_TIMING";
            error.explained(ErrorKind::Untimed, advice)
        } else if flags.iter().all(Option::is_some) {
            error.explained(ErrorKind::Unrecorded, "an event was never recorded; record both first")
        } else {
            error
        }
    }
}

identified_by_handle!(Event);

impl Sealed for Event {
    #[inline]
    fn query_once(&self) -> Result<bool> {
        self.as_borrowed().is_complete()
    }

    fn source(&self) -> Arc<dyn Source> {
        self.tracked.share().begin_wait()
    }
}

impl Completion for Event {}
awaitable!(impl Event, impl &Event);
