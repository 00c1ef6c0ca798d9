//! The driver's reusable event.

use super::borrowed_event::{BorrowedEvent, to_duration};
use super::capture::Relaxed;
use super::codes::is;
use super::context::Context;
use super::flags::EventFlags;
use super::handle::{Handle, identified_by_handle};
use super::stream::AsStream;
use crate::error::{Error, ErrorKind, Result};
use crate::fork;
use crate::sys::{CUevent, CUresult};
use crate::wait::{Completion, Sealed, Source, StepHistory, awaitable};
use shared::{EventOwnership, SharedEvent, refuse_captured};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

mod shared;

/// The driver's event: reusable, with flags. Each operation is one driver call.
///
/// It stands for the work before its latest [`record`](Self::record). Until the first, it is
/// complete, and waiting for it does nothing. Dropping a pending event returns at once.
///
/// It is also a [`Completion`](crate::Completion), whose waits observe the latest record at each
/// poll, and learn how long its waits take. For one particular point, use a [`Marker`](crate::Marker).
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
    raw: Handle<CUevent>,
    /// Unknown for an adopted handle.
    flags: Option<EventFlags>,
    ownership: EventOwnership,
    captured: AtomicBool,
    /// Made by the first wait, future or callback, so that other events need no allocation.
    shared: OnceLock<Arc<SharedEvent>>,
    context: Context,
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
        Ok(Self::assemble(context, flags.create_event(context)?, Some(flags), EventOwnership::Us))
    }

    /// Takes ownership of a `CUevent` or a `cudaEvent_t`, which are the same type.
    ///
    /// # Safety
    ///
    /// `raw` must be a valid event of `context` that nothing else will destroy.
    #[doc(alias = "wrapEvent")]
    pub unsafe fn from_raw(context: &Context, raw: CUevent) -> Self {
        Self::assemble(context, Handle(raw), None, EventOwnership::Us)
    }

    /// # Safety
    ///
    /// `raw` must be an event of `context` that is valid while `owner` is held.
    #[cfg(any(feature = "cudarc-0_19", feature = "cuda-core-0_5"))]
    pub(super) unsafe fn of_peer(
        context: &Context,
        raw: CUevent,
        owner: super::owner::Owner,
    ) -> Self {
        Self::assemble(context, Handle(raw), None, EventOwnership::Peer { _owner: owner })
    }

    #[inline]
    fn assemble(
        context: &Context,
        raw: Handle<CUevent>,
        flags: Option<EventFlags>,
        ownership: EventOwnership,
    ) -> Self {
        let (captured, shared) = Default::default();
        Self { raw, flags, ownership, captured, shared, context: context.clone() }
    }

    pub(super) fn known_to_have(mut self, flags: EventFlags) -> Self {
        self.flags = Some(flags);
        self
    }

    /// Gives the handle away. The caller must destroy it, and keep its context alive until then.
    ///
    /// Futures and callbacks that still wait for it end with an error. An event that came from
    /// another crate remains that crate's to destroy.
    #[must_use = "the event leaks unless it is destroyed"]
    pub fn into_raw(mut self) -> CUevent {
        self.shared.get().inspect(|shared| shared.let_go());
        self.ownership = EventOwnership::Caller;
        self.raw.0
    }

    /// Returns the driver's handle, which is valid while `self` is.
    #[inline]
    #[doc(alias = "getEvent")]
    pub fn as_raw(&self) -> CUevent {
        self.raw.0
    }

    /// Borrows the event, to use it with others that are borrowed.
    #[inline]
    pub fn as_borrowed(&self) -> BorrowedEvent<'_> {
        // SAFETY: `self` keeps the event and its context alive.
        unsafe { BorrowedEvent::from_raw(self.raw.0) }
    }

    /// Returns the flags that the event was created with, or `None` for an adopted handle or
    /// another crate's event, since the driver does not say.
    pub fn flags(&self) -> Option<EventFlags> {
        self.flags
    }

    /// Returns the event's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Makes the event stand for the work so far in `stream`, replacing any earlier record.
    ///
    /// # Errors
    ///
    /// [`WrongContext`](ErrorKind::WrongContext) if the stream is in another context.
    #[inline]
    #[doc(alias = "cuEventRecord", alias = "cudaEventRecord", alias = "Event::record")]
    pub fn record(&self, stream: impl AsStream) -> Result<(), Error> {
        self.as_borrowed().record(stream)?;
        self.set_captured(false);
        Ok(())
    }

    /// Returns whether the work before the latest record has finished. Does not wait.
    ///
    /// This is [`is_complete_direct`](Self::is_complete_direct), but through a pointer such as an
    /// `Arc`, an imported [`Completion`] makes the same words call
    /// [`is_complete_capture_safe`](Self::is_complete_capture_safe). Where it matters, name one.
    ///
    /// # Errors
    ///
    /// Fails if the driver reports a fault, which may come from earlier GPU work.
    #[inline]
    #[doc(alias = "cuEventQuery", alias = "cudaEventQuery", alias = "queryIfComplete")]
    pub fn is_complete(&self) -> Result<bool, Error> {
        self.is_complete_direct()
    }

    /// [`is_complete`](Self::is_complete) as the driver's one call, which invalidates a global-mode
    /// capture on another thread.
    #[inline]
    pub fn is_complete_direct(&self) -> Result<bool, Error> {
        refuse_captured(&self.captured, "cuEventQuery")?;
        self.as_borrowed().is_complete()
    }

    /// [`is_complete`](Self::is_complete), leaving other threads' captures alone, for two more calls.
    pub fn is_complete_capture_safe(&self) -> Result<bool, Error> {
        let _relaxed = Relaxed::enter()?;
        self.is_complete_direct()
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
        refuse_captured(&self.captured, "cuEventSynchronize")?;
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
        refuse_captured(&self.captured, "cuEventElapsedTime")?;
        refuse_captured(&start.captured, "cuEventElapsedTime")?;
        let elapsed = self.as_borrowed().elapsed_ms_since(start.as_borrowed());
        elapsed.map_err(|error| self.explain_elapsed(start, error))
    }

    /// The driver has one code for three causes.
    #[cold]
    fn explain_elapsed(&self, start: &Self, error: Error) -> Error {
        let flags = [self.flags, start.flags];
        if !is(&error, CUresult::CUDA_ERROR_INVALID_HANDLE) {
            error
        } else if self.context != start.context {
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

    fn share(&self) -> Arc<SharedEvent> {
        let (ownership, captured) = (self.ownership.clone(), self.captured.load(Ordering::Relaxed));
        Arc::new(SharedEvent::new(self.raw, ownership, captured, self.context.clone()))
    }

    /// Notes the outcome of a record that was made some other way.
    pub(super) fn recorded(&self, outcome: Result<()>) -> Result<()> {
        outcome
            .map(|()| _ = self.set_captured(false))
            .map_err(super::borrowed_event::explain_record)
    }

    /// Returns the earlier value.
    #[inline]
    pub(super) fn set_captured(&self, captured: bool) -> bool {
        let before = self.captured.load(Ordering::Relaxed);
        if before != captured {
            self.captured.store(captured, Ordering::Relaxed);
            // Another thread may be making the share from the old value just now.
            self.shared.get_or_init(|| self.share()).captured.store(captured, Ordering::Relaxed);
        }
        before
    }
}

identified_by_handle!(Event);

impl Drop for Event {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.ownership, EventOwnership::Us) && self.shared.get().is_none() {
            // SAFETY: we own the handle, no future shares it, and its context is still held.
            let _ = unsafe { driver!(cuEventDestroy(self.raw.0)) };
        }
    }
}

impl Source for Event {
    fn query(&self) -> Result<bool> {
        self.is_complete_capture_safe()
    }

    fn own_history(&self) -> Option<&StepHistory> {
        self.shared.get_or_init(|| self.share()).own_history()
    }

    fn can_be_recorded_again(&self) -> bool {
        true
    }
}

impl Sealed for Event {
    fn borrowed_source(&self) -> &dyn Source {
        self
    }

    fn shared_source(&self) -> Arc<dyn Source> {
        // After a fork, the cell may be stuck half filled. A new share can only report the fork.
        if fork::in_child() {
            self.share()
        } else {
            self.shared.get_or_init(|| self.share()).clone()
        }
    }
}

impl Completion for Event {}
awaitable!(Event);
