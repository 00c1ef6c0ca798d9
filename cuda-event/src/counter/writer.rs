//! The end of a counter that signals.

use super::exit::wait_at_exit_for;
use super::handshake::Handshake;
use super::outbox::Outbox;
use super::page::{Failure, Page, Word, check_value, create_file};
use super::presence::Presence;
use crate::cuda::{AsStream, Context, Marker};
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::sys::CUevent_wait_flags;
use crate::wait::keep_until;
use std::fmt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

const CALL: &str = "CounterWriter::signal";

/// Tells a [`CounterReader`](crate::CounterReader) in another process how far this one's work has come.
///
/// The counter starts at 0. Once this is dropped and its queued signals have come, the reader's
/// waits for greater values fail. They also do if the device faults or is reset. The process's
/// exit waits up to 10 s for signals that are still queued.
pub struct CounterWriter {
    outbox: Arc<Outbox>,
    /// Its lock also lets one thread signal at a time.
    last_signal: Mutex<Option<Marker>>,
}

impl CounterWriter {
    /// Makes a counter, and waits for the process at the socket's other end to
    /// [accept](crate::CounterReader::accept) it. The socket is not needed afterwards.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](ErrorKind::TimedOut) after the socket's read timeout, or 10 s if it has none.
    /// The socket is then shut down, so that the offer cannot be taken later.
    /// [`PeerGone`](ErrorKind::PeerGone) if the peer refuses or closes the socket, and
    /// [`MalformedHandle`](ErrorKind::MalformedHandle) if it is faulty.
    pub fn offer(context: &Context, socket: &UnixStream) -> Result<Self, Error> {
        let file = create_file()?;
        let (page, presence) = (Page::map(context, &file)?, Presence::claim(file)?);
        let outbox = Outbox::open(context, page, presence)?;
        Handshake::begin(socket, "CounterWriter::offer")?.offer(outbox.presence().file())?;
        outbox.watch_device()?;
        wait_at_exit_for(&outbox);
        Ok(Self { outbox, last_signal: Mutex::new(None) })
    }

    /// Sets the counter to `value` after the work so far in `stream`. It returns at once.
    ///
    /// Reaching a value means that every lower one was reached too. So a signal also waits for the
    /// one before it, if that was in another stream.
    ///
    /// If a wait ahead of the signal [breaks](crate::StreamExt::clear_broken_waits), the reader never takes
    /// this value. The counter ends at the one before, and later calls fail with that wait's error.
    ///
    /// # Errors
    ///
    /// Queues nothing if `value` is not above the last, if the stream is capturing or is of another
    /// context, or if the reader is [gone](ErrorKind::PeerGone), which shows within a millisecond.
    pub fn signal(&self, stream: impl AsStream, value: u64) -> Result<(), Error> {
        fork::check(CALL)?;
        let stream = stream.as_stream();
        let _entered = stream.enter()?;
        let signals = &self.outbox.signals;
        signals.page.check_stream(stream, CALL)?;
        let mut last_signal = unpoisoned(self.last_signal.lock());
        let last_value = signals.queued.load(Ordering::Relaxed);
        self.check(value, last_value)?;
        let (state, to_end) = (stream.state()?, Arc::downgrade(signals));
        stream.waits_ahead_in(&state)?.if_broken(move |error| {
            to_end.upgrade().inspect(|it| it.end_at(last_value, Failure::BrokenWait, error));
        });
        self.check_not_ended()?;
        // This only keeps the signals in order, so the stream does not inherit the last one's waits.
        if let Some(last) = last_signal.as_ref().filter(|last| !last.is_in(&state)) {
            last.event().precede(stream, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)?;
        }
        let address = signals.page.on_device(Word::Value);
        // SAFETY: the stream is borrowed from its keeper, and the page is kept until it has passed.
        unsafe { driver!(cuStreamWriteValue64(stream.as_raw(), address, value, 0)) }?;
        signals.queued.store(value, Ordering::Relaxed);
        *last_signal = Some(Marker::record_bare(stream, state).inspect_err(|error| {
            // Nothing can now follow this signal, or tell when it has passed.
            signals.end_at(last_value, Failure::FailedSignal, error);
            std::mem::forget(signals.clone());
        })?);
        Ok(())
    }

    fn check(&self, value: u64, last_value: u64) -> Result<()> {
        self.check_not_ended()?;
        check_value(value, CALL)?;
        if value <= last_value {
            let advice = format!("a counter only rises, and {value} is not above {last_value}");
            return Err(Error::new(ErrorKind::InvalidArgument, CALL, advice));
        }
        if !self.outbox.presence().peer_is_there() {
            let advice = "the reader has exited, has dropped its end, or has given up at a limit";
            return Err(Error::new(ErrorKind::PeerGone, CALL, advice));
        }
        Ok(())
    }

    fn check_not_ended(&self) -> Result<()> {
        let Some(cause) = self.outbox.signals.ended.get() else { return Ok(()) };
        let advice = format!("the counter has ended, so make a new one: {cause}");
        Err(Error::new(cause.kind(), CALL, advice))
    }
}

impl Drop for CounterWriter {
    fn drop(&mut self) {
        if let Some(marker) =
            unpoisoned(self.last_signal.get_mut()).as_ref().filter(|_| !fork::in_child())
        {
            keep_until(Arc::new(marker.clone()), || self.outbox.clone());
        }
    }
}

impl fmt::Debug for CounterWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CounterWriter").finish_non_exhaustive()
    }
}
