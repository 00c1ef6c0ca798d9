//! One point in one stream, recorded once.

use super::context::pool::{PooledEvent, StreamState};
use super::driver::refuse_query_if;
use super::event::{EventFlags, RawEvent, to_duration};
use super::stream::BorrowedStream;
use super::verdict::WaitsAhead;
use crate::error::{Error, ErrorKind, Result};
use crate::identity::identified_by_handle;
use crate::sys::CUevent;
use crate::wait::{
    Completion, Key, Position, Sealed, Source, StreamHistory, awaitable, delegate_completion,
};
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use triomphe::UniqueArc;

/// One point in one stream, made by [`StreamExt::mark`](crate::StreamExt::mark).
///
/// It is recorded once and can never be overwritten, so any number of threads and tasks may wait
/// for it through [`Completion`] or `.await`. It remembers that it has completed. Its event comes
/// from a pool, and goes back when the last clone is dropped, whether or not it is pending.
///
/// ```
/// use cuda_event::{Completion, Context, Stream, StreamExt};
///
/// let stream = Stream::new(&Context::primary(0)?)?;
/// let marker = stream.mark()?;
/// marker.wait()?;
/// assert!(marker.is_complete()?);
/// # Ok::<(), cuda_event::Error>(())
/// ```
///
/// A marker has no timestamp. For that, use a [`TimedMarker`]:
///
/// ```compile_fail,E0599
/// fn took(start: cuda_event::Marker, end: cuda_event::Marker) {
///     end.elapsed_since(&start);
/// }
/// ```
///
/// Nor can it be recorded again:
///
/// ```compile_fail,E0599
/// fn again(marker: cuda_event::Marker, stream: cuda_event::Stream) {
///     marker.record(&stream);
/// }
/// ```
#[derive(Clone)]
pub struct Marker(ManuallyDrop<triomphe::Arc<PooledEvent>>);

/// Takes an event from the pool, or creates one, and ties it to `stream`.
#[inline]
fn idle_event(
    stream: BorrowedStream<'_>,
    state: Arc<StreamState>,
    timed: bool,
) -> Result<UniqueArc<PooledEvent>> {
    let mut event = state.take_pooled(timed).map_or_else(|| new_event(stream, timed), Ok)?;
    event.stream = Some(state);
    event.context_owner = stream.context_owner();
    Ok(event)
}

#[cold]
fn new_event(stream: BorrowedStream<'_>, timed: bool) -> Result<UniqueArc<PooledEvent>> {
    let flags = if timed { EventFlags::DEFAULT } else { EventFlags::DISABLE_TIMING };
    Ok(PooledEvent::new(flags.create_event(&stream.context()?)?, timed))
}

#[inline]
fn state_of(event: &PooledEvent) -> &StreamState {
    event.stream.as_deref().expect("an event outside the pool is tied to a stream")
}

impl Marker {
    #[inline]
    pub(crate) fn record(
        stream: BorrowedStream<'_>,
        timed: bool,
        key: Option<Key>,
    ) -> Result<Self> {
        let _entered = stream.enter()?;
        stream.refuse_capture("mark")?;
        let state = stream.state()?;
        let waits_ahead = stream.waits_ahead_in(&state)?;
        Self::record_behind(waits_ahead, stream, state, timed, key)
    }

    /// Marks a point that says only when the device has passed it, and that no broken wait fails.
    /// The caller has entered the stream, has seen that it is not capturing, and gives its state.
    pub(crate) fn record_bare(stream: BorrowedStream<'_>, state: Arc<StreamState>) -> Result<Self> {
        Self::record_behind(WaitsAhead::default(), stream, state, false, None)
    }

    #[inline]
    fn record_behind(
        waits_ahead: WaitsAhead,
        stream: BorrowedStream<'_>,
        state: Arc<StreamState>,
        timed: bool,
        key: Option<Key>,
    ) -> Result<Self> {
        let mut event = idle_event(stream, state, timed)?;
        event.waits_ahead = waits_ahead;
        // SAFETY: the event is ours, and the stream is borrowed from its keeper.
        let record = || unsafe { driver!(cuEventRecord(event.raw.0, stream.as_raw())) };
        match state_of(&event).history.enter(key, record) {
            Ok(position) => event.position = position,
            Err(error) => {
                *event.spoiled.get_mut() = true;
                PooledEvent::recycle(event);
                return Err(error);
            }
        }
        *event.complete.get_mut() = false;
        Ok(Self(ManuallyDrop::new(event.shareable())))
    }

    /// Returns the event, for another library to wait on while `self` is alive.
    ///
    /// It must not be recorded or destroyed.
    #[inline]
    pub fn as_raw(&self) -> CUevent {
        self.0.raw.0
    }

    /// Whether it was recorded through this state, which proves that the stream is the same.
    #[cfg(target_os = "linux")]
    pub(crate) fn is_in(&self, state: &StreamState) -> bool {
        std::ptr::eq(state_of(&self.0), state)
    }

    pub(crate) fn event(&self) -> RawEvent<'_> {
        // SAFETY: the event is not pooled or destroyed while a marker holds it.
        unsafe { RawEvent::new(self.as_raw()) }
    }

    #[inline]
    pub(crate) fn waits_ahead(&self) -> &WaitsAhead {
        &self.0.waits_ahead
    }

    /// Returns a source that ends when the device passes this point, even behind a broken wait.
    pub(crate) fn passing(&self) -> Arc<dyn Source> {
        Arc::new(Passing(self.clone()))
    }

    /// Asks the driver whether the device has faulted, even if this marker is known to be complete.
    pub(crate) fn check_for_fault(&self) -> Result<()> {
        self.refuse_reset()?;
        self.event().is_complete().map(drop)
    }

    /// A wait can outlast a reset, so each poll of one begins with this.
    fn refuse_reset(&self) -> Result<()> {
        refuse_query_if(state_of(&self.0).context_was_reset())
    }

    #[inline]
    fn is_known_complete(&self) -> bool {
        self.0.complete.load(Ordering::Acquire)
    }

    fn has_passed(&self) -> Result<bool> {
        self.event().is_complete().inspect_err(|_| self.0.spoiled.store(true, Ordering::Relaxed))
    }

    fn ask_driver(&self) -> Result<bool> {
        let is_complete = self.waits_ahead().confirm(self.has_passed()?)?;
        if is_complete {
            self.0.complete.store(true, Ordering::Release);
        }
        Ok(is_complete)
    }
}

struct Passing(Marker);

impl Source for Passing {
    fn query(&self) -> Result<bool> {
        Ok(self.0.is_known_complete()
            || self.0.refuse_reset().and_then(|()| self.0.has_passed())?)
    }

    fn position(&self) -> Option<(&StreamHistory, &Position)> {
        self.0.position()
    }
}

impl Drop for Marker {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let shared = unsafe { ManuallyDrop::take(&mut self.0) };
        // `try_unique` needs only a load, and usually succeeds. `into_unique` settles a race.
        let last = triomphe::Arc::try_unique(shared).map_or_else(triomphe::Arc::into_unique, Some);
        last.into_iter().for_each(PooledEvent::recycle);
    }
}

impl Source for Marker {
    #[inline]
    fn query(&self) -> Result<bool> {
        if self.is_known_complete() {
            Ok(true)
        } else {
            self.refuse_reset().and_then(|()| self.ask_driver())
        }
    }

    fn position(&self) -> Option<(&StreamHistory, &Position)> {
        Some((&state_of(&self.0).history, &self.0.position))
    }
}

impl Sealed for Marker {
    #[inline]
    fn query_once(&self) -> Result<bool> {
        if self.is_known_complete() { Ok(true) } else { self.ask_driver() }
    }

    fn source(&self) -> Arc<dyn Source> {
        Arc::new(self.clone())
    }
}

impl Completion for Marker {}
awaitable!(impl Marker, impl &Marker);
identified_by_handle!(Marker);

impl fmt::Debug for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Marker").field(&self.0.raw).finish()
    }
}

/// A [`Marker`] with a timestamp, made by [`StreamExt::mark_timed`](crate::StreamExt::mark_timed).
///
/// It costs the host about a microsecond, and the stream about two.
#[derive(Clone, Debug)]
pub struct TimedMarker(pub(crate) Marker);

impl TimedMarker {
    /// See [`Marker::as_raw`].
    #[inline]
    pub fn as_raw(&self) -> CUevent {
        self.0.as_raw()
    }

    /// See [`Marker::check_for_fault`].
    pub(crate) fn check_for_fault(&self) -> Result<()> {
        self.0.check_for_fault()
    }

    /// Whether both are in one of the driver's streams, which one handle does not prove.
    pub(crate) fn same_stream(&self, other: &Self) -> bool {
        std::ptr::eq(state_of(&self.0.0), state_of(&other.0.0))
    }

    /// Returns the device time from `start` to `self`. Never blocks.
    ///
    /// # Errors
    ///
    /// [`NotFinished`](ErrorKind::NotFinished), [`Swapped`](ErrorKind::Swapped) or
    /// [`WrongContext`](ErrorKind::WrongContext).
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration, Error> {
        to_duration(self.elapsed_ms_since(start)?)
    }

    /// Returns the driver's milliseconds from `start` to `self`, negative if `self` came first.
    pub fn elapsed_ms_since(&self, start: &Self) -> Result<f32, Error> {
        if state_of(&self.0.0).context_id() != state_of(&start.0.0).context_id() {
            let advice = "the markers belong to different contexts, which share no clock";
            return Err(Error::new(ErrorKind::WrongContext, "elapsed_since", advice));
        }
        let elapsed = self.0.event().elapsed_ms_since(start.0.event())?;
        self.0.waits_ahead().check().map(|()| elapsed)
    }
}

impl From<TimedMarker> for Marker {
    fn from(timed: TimedMarker) -> Self {
        timed.0
    }
}

delegate_completion!(impl TimedMarker, |timed| &timed.0);
awaitable!(impl TimedMarker, impl &TimedMarker);
identified_by_handle!(TimedMarker);
