//! An event that something else owns.

use super::raw::{RawEvent, to_duration};
use super::tracked::TrackedEvent;
use crate::cuda::stream::AsStream;
use crate::cuda::verdict::WaitsAhead;
use crate::error::{Error, ErrorKind, Result};
use crate::identity::identified_by_handle;
use crate::sys::CUevent;
use std::time::Duration;

/// An event that something else owns. Its methods are those of [`Event`](crate::Event).
///
/// It cannot outlive its owner:
///
/// ```compile_fail,E0515
/// fn escape(event: cuda_event::Event) -> cuda_event::BorrowedEvent<'static> {
///     event.as_borrowed()
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct BorrowedEvent<'a> {
    pub(crate) raw: RawEvent<'a>,
    /// `None` for a raw handle, whose other users we cannot see.
    pub(crate) tracked: Option<&'a TrackedEvent>,
}

impl<'a> BorrowedEvent<'a> {
    /// Borrows a `CUevent` or a `cudaEvent_t`, which are the same type.
    ///
    /// Nothing remembers whether such an event was recorded in a capture. Asking about one that
    /// was invalidates that capture, if it is still running.
    ///
    /// # Safety
    ///
    /// The event and its context must be valid for the whole lifetime.
    #[inline]
    pub unsafe fn from_raw(raw: CUevent) -> Self {
        // SAFETY: the contract is the same.
        Self { raw: unsafe { RawEvent::new(raw) }, tracked: None }
    }

    #[inline]
    pub(crate) fn of(tracked: &'a TrackedEvent) -> Self {
        Self { raw: tracked.raw(), tracked: Some(tracked) }
    }

    /// Returns the driver's handle.
    #[inline]
    pub fn as_raw(self) -> CUevent {
        self.raw.as_raw()
    }

    /// See [`Event::record`](crate::Event::record).
    #[inline]
    pub fn record(self, stream: impl AsStream) -> Result<(), Error> {
        let stream = stream.as_stream();
        let _entered = stream.enter()?;
        match self.tracked {
            Some(tracked) => tracked.record(stream),
            None => self.raw.record(stream),
        }
    }

    /// See [`Event::is_complete`](crate::Event::is_complete).
    #[inline]
    pub fn is_complete(self) -> Result<bool, Error> {
        match self.tracked {
            Some(tracked) if tracked.needs_lock_to_ask() => is_complete_with_lock(tracked),
            _ => self.raw.is_complete(),
        }
    }

    /// See [`Event::synchronize`](crate::Event::synchronize).
    #[inline]
    pub fn synchronize(self) -> Result<(), Error> {
        match self.tracked {
            Some(tracked) if tracked.needs_lock_to_ask() => synchronize_with_lock(tracked),
            _ => self.raw.synchronize(),
        }
    }

    /// See [`Event::elapsed_since`](crate::Event::elapsed_since).
    #[inline]
    pub fn elapsed_since(self, start: BorrowedEvent<'_>) -> Result<Duration, Error> {
        to_duration(self.elapsed_ms_since(start)?)
    }

    /// See [`Event::elapsed_ms_since`](crate::Event::elapsed_ms_since).
    #[inline]
    pub fn elapsed_ms_since(self, start: BorrowedEvent<'_>) -> Result<f32, Error> {
        let waits_ahead = self.waits_ahead()?;
        // Every thread takes the two locks in one order, and neither twice, so none can deadlock.
        let (first, second) =
            if start.as_raw() < self.as_raw() { (start, self) } else { (self, start) };
        let _first = first.lock_uncaptured("cuEventElapsedTime")?;
        let _second =
            if first == second { None } else { second.lock_uncaptured("cuEventElapsedTime")? };
        let mut tracked = start.tracked.into_iter().chain(self.tracked);
        if tracked.any(TrackedEvent::has_unreliable_timestamp) {
            return Err(recorded_for_a_context());
        }
        let elapsed = self.raw.elapsed_ms_since(start.raw)?;
        waits_ahead.check().map(|()| elapsed)
    }

    /// Returns the waits ahead of the latest record that we saw.
    #[inline]
    pub(crate) fn waits_ahead(self) -> Result<WaitsAhead> {
        self.tracked.map_or(Ok(WaitsAhead::default()), TrackedEvent::waits_ahead)
    }

    #[inline]
    fn lock_uncaptured(self, call: &'static str) -> Result<Option<impl Sized>> {
        self.tracked.map_or(Ok(None), |tracked| tracked.lock_uncaptured(call))
    }
}

#[cold]
fn is_complete_with_lock(event: &TrackedEvent) -> Result<bool> {
    let waits_ahead = event.waits_ahead()?;
    let _uncaptured = event.lock_uncaptured("cuEventQuery")?;
    waits_ahead.confirm(event.raw().is_complete()?)
}

#[cold]
fn synchronize_with_lock(event: &TrackedEvent) -> Result<()> {
    // Holding the lock through the wait would block other threads' records.
    drop(event.lock_uncaptured("cuEventSynchronize")?);
    let waits_ahead = event.waits_ahead()?;
    event.raw().synchronize().and_then(|()| waits_ahead.check())
}

#[cold]
fn recorded_for_a_context() -> Error {
    let advice = "an event was recorded for a whole context, and its timestamp can be stale; \
                  make a stream wait for it, and time that stream";
    Error::new(ErrorKind::Untimed, "cuEventElapsedTime", advice)
}

identified_by_handle!(BorrowedEvent<'_>);
