//! Holds a stream from the host.

use super::context::Context;
use super::stream::BorrowedStream;
use super::verdict::{Verdict, WaitsAhead};
use crate::error::{Error, ErrorKind, Result};
use crate::os::alarm::{Alarm, GATES};
use crate::os::fork;
use crate::sys::CUstreamWaitValue_flags;
use memory::{GateMemory, Lease};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

mod memory;

pub(crate) const MAX_HOLD: Duration = Duration::from_secs(3600);

/// A hold on a stream, made by [`StreamExt::hold`](crate::StreamExt::hold).
///
/// It opens when told to, when dropped, or at its time limit. After the limit, waits for the stream's
/// later work fail until [`clear_broken_waits`](crate::StreamExt::clear_broken_waits).
///
/// While it is closed, a call that waits for the stream or the whole device waits for the limit: so
/// can loading a kernel, freeing memory, or queuing more than about 1,000 launches behind it.
///
/// ```
/// use cuda_event::{Completion, Context, Stream, StreamExt};
/// use std::time::Duration;
///
/// let stream = Stream::new(&Context::primary(0)?)?;
/// let gate = stream.hold(Duration::from_secs(10))?;
/// let marker = stream.mark()?;
/// assert!(!marker.is_complete()?);
/// gate.open()?;
/// marker.wait()?;
/// # Ok::<(), cuda_event::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a gate opens when it is dropped"]
pub struct Gate {
    latch: Arc<Latch>,
    _alarm: Alarm,
    _context: Context,
}

/// What the gate shares with the timer, which opens it by waking it.
#[derive(Debug)]
struct Latch {
    lease: Lease,
    /// Only whoever gives this opens the gate, so an expiry is known before the stream goes on.
    verdict: Arc<Verdict>,
}

impl Latch {
    fn open(&self) {
        if self.verdict.fulfil() {
            self.lease.open();
        }
    }
}

impl Wake for Latch {
    fn wake(self: Arc<Self>) {
        if self.verdict.fail(&expired("waiting for a gate")) {
            self.lease.open();
        }
    }
}

fn expired(call: &'static str) -> Error {
    let advice = "the time limit opened the gate first, so the held work has been free to run; \
                  give a longer limit, and do not wait for a held stream";
    Error::new(ErrorKind::GateExpired, call, advice)
}

impl Gate {
    pub(crate) fn close(stream: BorrowedStream<'_>, limit: Duration) -> Result<Self> {
        let gate = Self::close_unlisted(stream, limit)?;
        let _entered = stream.enter()?;
        stream.put_behind(&*stream.state()?, &WaitsAhead::one(&gate.latch.verdict))?;
        Ok(gate)
    }

    /// Closes a gate whose expiry fails no later work, for a caller that deals with it.
    pub(crate) fn close_unlisted(stream: BorrowedStream<'_>, limit: Duration) -> Result<Self> {
        let context = stream.context()?;
        let _entered = (stream.enter()?, context.enter()?);
        stream.refuse_capture("hold")?;
        let lease = GateMemory::lease(&context)?;
        let latch = Arc::new(Latch { lease, verdict: Arc::default() });
        // The alarm is set first, because queuing the wait can block behind an earlier hold.
        let alarm = GATES.set(Instant::now() + limit.min(MAX_HOLD), &Waker::from(latch.clone()));
        let _alarm = alarm.inspect_err(|_| latch.open())?;
        let gate = Self { latch, _alarm, _context: context.clone() };
        let lease = &gate.latch.lease;
        let at_least = CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ.0;
        // SAFETY: the stream is borrowed from its keeper, and both words stay mapped for the
        // life of its context.
        unsafe {
            driver!(cuStreamWaitValue32(stream.as_raw(), lease.gate_word(), lease.turn, at_least))?;
            driver!(cuStreamWriteValue32(stream.as_raw(), lease.passed_word(), lease.turn, 0))?;
        }
        lease.mark_queued();
        Ok(gate)
    }

    /// Lets the stream go on. This is a store to memory, with no driver call.
    ///
    /// # Errors
    ///
    /// [`GateExpired`](ErrorKind::GateExpired) if the time limit had already opened it.
    pub fn open(&self) -> Result<(), Error> {
        fork::check("Gate::open")?;
        self.latch.open();
        if self.has_expired() { Err(expired("Gate::open")) } else { Ok(()) }
    }

    /// Returns whether the time limit opened the gate.
    pub fn has_expired(&self) -> bool {
        self.latch.verdict.error().is_some()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // The child of a fork may not have the mapped page at all.
        if !fork::in_child() {
            self.latch.open();
        }
    }
}
