//! What a stream can wait for on the device.

use super::event::{BorrowedEvent, Event, RawEvent, TrackedEvent};
use super::marker::{Marker, TimedMarker};
use super::protect::Protected;
use super::stream::BorrowedStream;
use super::verdict::WaitsAhead;
use crate::error::Result;
use crate::sys::CUevent_wait_flags;
use std::rc::Rc;
use std::sync::Arc;

/// What a stream can wait for: an event, a marker, or another crate's event. The trait is sealed.
pub trait Dependency: HasEvent {}

impl<T: HasEvent + ?Sized> Dependency for T {}

/// Seals [`Dependency`].
pub trait HasEvent {
    #[doc(hidden)]
    fn awaited(&self) -> Awaited<'_>;
}

#[derive(Clone, Copy, Debug)]
pub enum Awaited<'a> {
    Event(BorrowedEvent<'a>),
    Marker(&'a Marker),
}

impl<'a> Awaited<'a> {
    #[inline]
    pub(super) fn raw(self) -> RawEvent<'a> {
        match self {
            Self::Event(event) => event.raw,
            Self::Marker(marker) => marker.event(),
        }
    }

    #[inline]
    pub(super) fn waits_ahead(self) -> Result<WaitsAhead> {
        match self {
            Self::Event(event) => event.waits_ahead(),
            Self::Marker(marker) => Ok(marker.waits_ahead().clone()),
        }
    }

    /// Returns the event if it is another process's, and so must outlive the streams' waits for it.
    #[inline]
    pub(super) fn imported(self) -> Option<&'a TrackedEvent> {
        let Self::Event(event) = self else { return None };
        event.tracked.filter(|tracked| tracked.stream_waits.is_some())
    }

    /// Makes later work in `stream` wait for this, and stand behind the same waits.
    #[inline]
    pub(super) fn precede(self, stream: BorrowedStream<'_>) -> Result<()> {
        let _entered = stream.enter()?;
        // An event may be part of the capture, but a marker never is.
        if matches!(self, Self::Marker(_)) {
            stream.refuse_capture("wait_event")?;
        }
        let needs_notes = match self {
            Self::Event(event) => event.tracked.is_some_and(TrackedEvent::has_notes_for_waits),
            Self::Marker(marker) => !marker.waits_ahead().is_empty(),
        };
        if needs_notes {
            return self.precede_and_note(stream);
        }
        self.raw().precede(stream, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)
    }

    #[cold]
    fn precede_and_note(self, stream: BorrowedStream<'_>) -> Result<()> {
        let waits_ahead = self.waits_ahead()?;
        self.raw().precede(stream, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)?;
        if matches!(self, Self::Event(_)) && stream.capturing()? {
            return Ok(());
        }
        if let Some(event) = self.imported() {
            event.outlive(|| Ok(Arc::new(Marker::record_bare(stream, stream.state()?)?)))?;
        }
        if waits_ahead.matter() {
            stream.put_behind(&*stream.state()?, &waits_ahead)
        } else {
            Ok(())
        }
    }
}

/// Implements `HasEvent` with one expression for each type. Generics come first, in brackets.
macro_rules! has_event {
    ($([$($generics:tt)*] $type:ty, |$this:ident| $awaited:expr;)*) => {$(
        impl<$($generics)*> HasEvent for $type {
            #[inline]
            fn awaited(&self) -> Awaited<'_> {
                let $this = self;
                $awaited
            }
        }
    )*};
}

has_event! {
    [] Event, |event| Awaited::Event(event.as_borrowed());
    [] BorrowedEvent<'_>, |event| Awaited::Event(*event);
    [] Marker, |marker| Awaited::Marker(marker);
    [] TimedMarker, |timed| timed.0.awaited();
    [V: Send + 'static] Protected<V>, |work| work.marker().awaited();
    [T: HasEvent + ?Sized] &T, |pointer| T::awaited(pointer);
    [T: HasEvent + ?Sized] &mut T, |pointer| T::awaited(pointer);
    [T: HasEvent + ?Sized] Box<T>, |pointer| T::awaited(pointer);
    [T: HasEvent + ?Sized] Rc<T>, |pointer| T::awaited(pointer);
    [T: HasEvent + ?Sized] Arc<T>, |pointer| T::awaited(pointer);
}
