//! One point in one stream, recorded once.

use super::borrowed_event::{BorrowedEvent, to_duration};
use super::capture::Relaxed;
use super::context::Context;
use super::flags::EventFlags;
use super::handle::Handle;
use super::pool::CachedEvent;
use super::stream::BorrowedStream;
use super::stream_state::StreamState;
use crate::error::{Error, ErrorKind, Result};
use crate::fork;
use crate::sys::CUevent;
use crate::wait::{
    Completion, Position, Sealed, Source, StreamHistory, awaitable, completes_as_source,
};
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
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

/// An event, pooled together with its reference count so that marking does not allocate.
pub(super) struct PooledEvent {
    event: Handle<CUevent>,
    pub timed: bool,
    complete: AtomicBool,
    /// After an error the event's state is unknown, so it is not reused.
    spoiled: AtomicBool,
    /// `None` in the pool, which must not keep its own context alive.
    route: Option<Arc<StreamState>>,
    place: Position,
}

impl PooledEvent {
    /// Returns an idle event that holds the stream's route.
    fn pooled(stream: BorrowedStream<'_>, timed: bool) -> Result<UniqueArc<Self>> {
        let route = stream.route()?;
        let mut node = match route.context.state().pool.take(route.track.serial, timed) {
            Some(node) => node,
            None => Self::create(&route.context, timed)?,
        };
        node.route = Some(route);
        Ok(node)
    }

    #[cold]
    fn create(context: &Context, timed: bool) -> Result<UniqueArc<Self>> {
        let flags = if timed { EventFlags::DEFAULT } else { EventFlags::DISABLE_TIMING };
        let event = flags.create_event(context)?;
        let (complete, spoiled, place) = Default::default();
        Ok(UniqueArc::new(Self { event, timed, complete, spoiled, route: None, place }))
    }

    #[inline]
    pub fn route(&self) -> Option<&StreamState> {
        self.route.as_deref()
    }

    /// Gives the event back to its context's pool.
    pub fn retire(mut node: UniqueArc<Self>) {
        match node.route.take() {
            Some(route) if !fork::in_child() => {
                route.context.state().pool.put(route.track.serial, node)
            }
            _ => {}
        }
    }

    /// The caller keeps the event's context alive.
    pub fn destroy(node: UniqueArc<Self>) {
        // SAFETY: the node is the event's only holder, and is consumed.
        let _ = unsafe { driver!(cuEventDestroy(node.event.0)) };
    }
}

impl Marker {
    #[inline]
    pub(super) fn record(stream: BorrowedStream<'_>, timed: bool) -> Result<Self> {
        let _entered = stream.enter()?;
        stream.refuse_capture("mark")?;
        let spare = if timed { None } else { stream.take_spare() };
        let mut node = spare.map_or_else(|| PooledEvent::pooled(stream, timed), Ok)?;
        // SAFETY: the node owns the event, and the stream is borrowed from its keeper.
        let record = || unsafe { driver!(cuEventRecord(node.event.0, stream.as_raw())) };
        let entered = node.route().map(|route| route.track.lane.enter(record));
        let (recorded, place) = entered.expect("a node outside the pool has a route");
        if let Err(error) = recorded {
            PooledEvent::destroy(node);
            return Err(error);
        }
        (*node.complete.get_mut(), node.place) = (false, place);
        Ok(Self(ManuallyDrop::new(node.shareable())))
    }

    /// Returns the event, for another library to wait on while `self` is alive.
    ///
    /// It must not be recorded or destroyed.
    #[inline]
    pub fn as_raw(&self) -> CUevent {
        self.0.event.0
    }

    fn event(&self) -> BorrowedEvent<'_> {
        // SAFETY: the node is not pooled or destroyed while a marker holds it.
        unsafe { BorrowedEvent::from_raw(self.as_raw()) }
    }

    fn context(&self) -> Option<&Context> {
        self.0.route().map(|route| &route.context)
    }

    fn ask_driver(&self) -> Result<bool> {
        let answer = Relaxed::enter().and_then(|_relaxed| self.event().is_complete());
        match answer {
            Ok(true) => self.0.complete.store(true, Ordering::Release),
            Ok(false) => {}
            Err(_) => self.0.spoiled.store(true, Ordering::Relaxed),
        }
        answer
    }
}

impl Drop for Marker {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let shared = unsafe { ManuallyDrop::take(&mut self.0) };
        // The first try is only a load, and usually succeeds.
        let last = triomphe::Arc::try_unique(shared).map_or_else(triomphe::Arc::into_unique, Some);
        let Some(mut node) = last else { return };
        if *node.spoiled.get_mut() {
            PooledEvent::destroy(node);
        } else if let Some(node) = if node.timed { Some(node) } else { CachedEvent::put(node) } {
            PooledEvent::retire(node);
        }
    }
}

impl Source for Marker {
    #[inline]
    fn query(&self) -> Result<bool> {
        if self.0.complete.load(Ordering::Acquire) { Ok(true) } else { self.ask_driver() }
    }

    fn position(&self) -> Option<(&StreamHistory, &Position)> {
        self.0.route().map(|route| (&route.track.lane, &self.0.place))
    }
}

completes_as_source!(Marker);
awaitable!(Marker);

impl fmt::Debug for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Marker").field(&self.0.event).finish()
    }
}

/// A [`Marker`] with a timestamp, made by [`StreamExt::mark_timed`](crate::StreamExt::mark_timed).
///
/// It costs the host about a microsecond, and the stream about two.
#[derive(Clone, Debug)]
pub struct TimedMarker(pub(super) Marker);

impl TimedMarker {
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
        if self.0.context() != start.0.context() {
            let advice = "the markers belong to different contexts, which share no clock";
            return Err(Error::new(ErrorKind::WrongContext, "elapsed_since", advice));
        }
        let _relaxed = Relaxed::enter()?;
        self.0.event().elapsed_ms_since(start.0.event())
    }
}

impl From<TimedMarker> for Marker {
    fn from(timed: TimedMarker) -> Self {
        timed.0
    }
}

impl Sealed for TimedMarker {
    #[inline]
    fn borrowed_source(&self) -> &dyn Source {
        &self.0
    }

    fn shared_source(&self) -> Arc<dyn Source> {
        self.0.shared_source()
    }
}

impl Completion for TimedMarker {}
awaitable!(TimedMarker);
