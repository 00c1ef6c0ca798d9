//! Marks a track's stream, without the user's handle on it.
//!
//! A record adds nothing to a capture. So we record an event, and then check again for a capture
//! before anybody asks about the event. It is no marker, since a captured event must never enter
//! the pool. As with any record, the driver can crash if another thread is in a call of a capture on
//! that very stream. So a created stream is marked only in a call that the user has made.
//!
//! Any use of the legacy stream invalidates the captures of all blocking streams, and can crash the
//! driver as one begins. So its event goes in a new blocking stream, which follows its work.

use crate::cuda::driver::{Relaxed, refuse_query_if};
use crate::cuda::verdict::WaitsAhead;
use crate::cuda::{BorrowedStream, Context, Event, EventFlags, Stream};
use crate::error::{Error, ErrorKind, Result};
use crate::os::lock::unpoisoned;
use crate::sys::CU_STREAM_LEGACY;
use crate::wait::{Completion, Sealed, Source};
use std::sync::{Arc, Mutex};

/// An event that follows some work of a stream. It is not recorded again while anything holds it.
#[derive(Clone, Debug)]
pub struct Probe {
    pub event: Arc<Event>,
    pub waits_ahead: WaitsAhead,
}

/// The events of one context's probes. They are kept for reuse, since destroying one can block.
#[derive(Default)]
pub struct Probes(Mutex<Vec<Arc<Event>>>);

impl Probes {
    /// Marks the stream's work so far. Returns `None` if a capture was in the way.
    ///
    /// This blocks while another thread is blocked in a launch there, or in freeing memory.
    pub fn record(&self, stream: BorrowedStream<'_>) -> Result<Option<Probe>> {
        let context = stream.context()?;
        // The user did not ask for this use of the stream, and may know that it is gone.
        if context.was_reset() {
            let advice = "the track's context has been reset; drop the track, and make a new one";
            return Err(Error::new(ErrorKind::ContextDestroyed, "marking a track", advice));
        }
        let _entered = stream.enter()?;
        let _relaxed = Relaxed::enter()?;
        if stream.as_raw().addr() <= CU_STREAM_LEGACY.addr() {
            // A timestamp is work of the stream's own, so the driver must order it.
            let event = self.unused_event(&context, EventFlags::DEFAULT)?;
            let follower = Stream::new(&context)?;
            // SAFETY: both are ours.
            unsafe { driver!(cuEventRecord(event.as_raw(), follower.as_raw())) }?;
            return Ok(Some(Probe { event, waits_ahead: context.waits_ahead_of_legacy() }));
        }
        if stream.capturing()? {
            return Ok(None);
        }
        let waits_ahead = stream.waits_ahead()?;
        let event = self.unused_event(&context, EventFlags::DISABLE_TIMING)?;
        let is_usable = record_outside_capture(&event, stream);
        if !matches!(is_usable, Ok(true)) {
            unpoisoned(self.0.lock()).retain(|other| !Arc::ptr_eq(other, &event));
        }
        Ok(is_usable?.then_some(Probe { event, waits_ahead }))
    }

    fn unused_event(&self, context: &Context, flags: EventFlags) -> Result<Arc<Event>> {
        let is_unused = |it: &&Arc<Event>| Arc::strong_count(it) == 1 && it.flags() == Some(flags);
        if let Some(event) = unpoisoned(self.0.lock()).iter().find(is_unused) {
            return Ok(event.clone());
        }
        let event = Arc::new(Event::with_flags(context, flags)?);
        unpoisoned(self.0.lock()).push(event.clone());
        Ok(event)
    }
}

/// Returns false if the record may have been captured.
fn record_outside_capture(event: &Event, stream: BorrowedStream<'_>) -> Result<bool> {
    // SAFETY: the event is ours, and the stream is borrowed from its keeper.
    let recorded = unsafe { driver!(cuEventRecord(event.as_raw(), stream.as_raw())) };
    if stream.capturing()? {
        return Ok(false);
    }
    recorded?;
    match event.is_complete() {
        Err(error) if error.kind() == ErrorKind::CapturedEvent => Ok(false),
        answer => answer.map(|_| true),
    }
}

/// A wait holds the probe itself, so that its event counts as in use.
impl Source for Probe {
    fn query(&self) -> Result<bool> {
        refuse_query_if(self.event.context().was_reset())?;
        self.waits_ahead.confirm(self.event.is_complete()?)
    }
}

impl Sealed for Probe {
    fn query_once(&self) -> Result<bool> {
        self.query()
    }

    fn source(&self) -> Arc<dyn Source> {
        Arc::new(self.clone())
    }
}

impl Completion for Probe {}
