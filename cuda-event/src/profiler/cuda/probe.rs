//! Marks a stream that belongs to another thread, which may begin a capture at any moment.
//!
//! A query of a capturing stream invalidates its capture, and no check beforehand can rule that out.
//! A record is harmless there, and adds nothing to the graph. So we record an event, and only then
//! check for a capture. If there is none, the record was an ordinary one or its capture is over, and
//! either way the event can be asked about. The event is a new one, since a captured event must
//! never enter the pool.
//!
//! Any use of the legacy stream invalidates the captures of all blocking streams, and can crash the
//! driver as one begins. So its event goes in a new blocking stream, which follows its work.

use crate::cuda::driver::Relaxed;
use crate::cuda::{BorrowedStream, Event, EventFlags, Stream};
use crate::error::{ErrorKind, Result};
use crate::sys::CU_STREAM_LEGACY;

/// Returns an event that follows the stream's work so far, or `None` if a capture was in the way.
///
/// This blocks while another thread is blocked in a launch there, or in freeing memory.
pub fn probe(stream: BorrowedStream<'_>) -> Result<Option<Event>> {
    let context = stream.context()?;
    let _entered = stream.enter()?;
    let _relaxed = Relaxed::enter()?;
    if stream.as_raw().addr() <= CU_STREAM_LEGACY.addr() {
        // A timestamp is work of the stream's own, so the driver must order it.
        let event = Event::new(&context)?;
        event.record(Stream::new(&context)?)?;
        return Ok(Some(event));
    }
    if stream.capturing()? {
        return Ok(None);
    }
    let event = Event::with_flags(&context, EventFlags::DISABLE_TIMING)?;
    // SAFETY: the event is ours, and the stream is borrowed from its keeper.
    let recorded = unsafe { driver!(cuEventRecord(event.as_raw(), stream.as_raw())) };
    if stream.capturing()? {
        return Ok(None);
    }
    recorded?;
    match event.is_complete() {
        Ok(_) => Ok(Some(event)),
        Err(error) if error.kind() == ErrorKind::CapturedEvent => Ok(None),
        Err(error) => Err(error),
    }
}
