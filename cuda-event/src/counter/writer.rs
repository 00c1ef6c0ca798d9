//! The end of a counter that signals.

use super::handshake::Handshake;
use super::page::{Failure, Page, Word, check_value, create_file, keep_until};
use super::presence::Presence;
use crate::cuda::{AsStream, Context, Marker, StreamExt};
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::sys::CUevent_wait_flags;
use std::fmt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock};

const CALL: &str = "CounterWriter::signal";

/// Tells a [`CounterReader`](crate::CounterReader) in another process how far this one's work has come.
///
/// The counter starts at 0. Once this is dropped and its queued signals have come, the reader's
/// waits for greater values fail. Signals that are still queued when the process exits are lost.
pub struct CounterWriter {
    page: Arc<Page>,
    /// Why we have ended the counter, once we have.
    ended: Arc<OnceLock<Error>>,
    /// Only the drop takes it.
    state: Mutex<Option<State>>,
}

struct State {
    presence: Presence,
    value: u64,
    last_signal: Option<Marker>,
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
        Handshake::begin(socket, "CounterWriter::offer")?.offer(presence.file())?;
        let state = State { presence, value: 0, last_signal: None };
        Ok(Self { page: Arc::new(page), ended: Arc::default(), state: Mutex::new(Some(state)) })
    }

    /// Sets the counter to `value` after the work so far in `stream`. It returns at once.
    ///
    /// Reaching a value means that every lower one was reached too. So a signal also waits for the
    /// one before it, if that was in another stream.
    ///
    /// If a wait ahead of the signal [breaks](StreamExt::clear_broken_waits), the reader never takes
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
        self.page.check_stream(stream, CALL)?;
        let mut state = unpoisoned(self.state.lock());
        let state = state.as_mut().expect("only the drop takes it");
        self.check_not_ended()?;
        state.check(value)?;
        let waits_ahead = stream.waits_ahead()?;
        for wait in &waits_ahead.0 {
            let (page, last_good, ended) =
                (Arc::downgrade(&self.page), state.value, self.ended.clone());
            wait.if_broken(move |error| {
                ended.get_or_init(|| error.clone());
                page.upgrade().inspect(|page| page.end_at(last_good, Failure::BrokenWait));
            });
        }
        self.check_not_ended()?;
        // This only keeps the signals in order, so the stream does not inherit the last one's waits.
        if let Some(last) = &state.last_signal {
            last.event().precede(stream, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)?;
        }
        let address = self.page.on_device(Word::Value);
        // SAFETY: the stream is borrowed from its keeper, and the page is kept until it has passed.
        unsafe { driver!(cuStreamWriteValue64(stream.as_raw(), address, value, 0)) }?;
        match stream.mark() {
            Ok(marker) => (state.value, state.last_signal) = (value, Some(marker)),
            Err(error) => {
                // Nothing can now follow this signal, or tell when it has passed.
                state.value = u64::MAX;
                std::mem::forget(self.page.clone());
                return Err(error);
            }
        }
        Ok(())
    }

    fn check_not_ended(&self) -> Result<()> {
        let Some(cause) = self.ended.get() else { return Ok(()) };
        let advice = format!("the counter has ended, so make a new one: {cause}");
        Err(Error::new(cause.kind(), CALL, advice))
    }
}

impl State {
    fn check(&mut self, value: u64) -> Result<()> {
        check_value(value, CALL)?;
        if self.value == u64::MAX {
            let advice = "an earlier signal failed half way; make a new counter";
            return Err(Error::new(ErrorKind::InvalidArgument, CALL, advice));
        }
        if value <= self.value {
            let advice = format!("a counter only rises, and {value} is not above {}", self.value);
            return Err(Error::new(ErrorKind::InvalidArgument, CALL, advice));
        }
        if !self.presence.peer_is_there() {
            let advice = "the reader has exited, has dropped its end, or has given up at a limit";
            return Err(Error::new(ErrorKind::PeerGone, CALL, advice));
        }
        Ok(())
    }
}

impl Drop for CounterWriter {
    fn drop(&mut self) {
        let state = unpoisoned(self.state.get_mut()).take().filter(|_| !fork::in_child());
        if let Some(State { presence, last_signal: Some(marker), .. }) = state {
            keep_until(&marker, (presence, self.page.clone()));
        }
    }
}

impl fmt::Debug for CounterWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CounterWriter").finish_non_exhaustive()
    }
}
