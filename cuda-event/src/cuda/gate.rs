//! Holds a stream from the host.

use super::context::Context;
use super::stream::BorrowedStream;
use crate::error::{Error, ErrorKind, Result};
use crate::os::alarm::{Alarm, GATES};
use crate::os::fork;
use crate::sys::CUstreamWaitValue_flags;
use memory::{GateMemory, Lease};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

mod memory;

pub(crate) const MAX_HOLD: Duration = Duration::from_secs(3600);

const CLOSED: u8 = 0;
const OPENED: u8 = 1;
const EXPIRED: u8 = 2;

/// A hold on a stream, made by [`StreamExt::hold`](crate::StreamExt::hold).
///
/// It opens when told to, when dropped, or at its time limit. While it is closed, a call that waits
/// for the stream or the whole device waits for the limit: so can loading a kernel, freeing memory,
/// or queuing more than about 1,000 launches behind it.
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
    state: AtomicU8,
}

impl Latch {
    /// Opens the gate, and returns the reason for which it was first opened.
    fn release(&self, reason: u8) -> u8 {
        let first =
            self.state.compare_exchange(CLOSED, reason, Ordering::AcqRel, Ordering::Acquire);
        self.lease.open();
        first.err().unwrap_or(reason)
    }
}

impl Wake for Latch {
    fn wake(self: Arc<Self>) {
        self.release(EXPIRED);
    }
}

impl Gate {
    pub(crate) fn close(stream: BorrowedStream<'_>, limit: Duration) -> Result<Self> {
        let context = stream.context()?;
        let _entered = (stream.enter()?, context.enter()?);
        stream.refuse_capture("hold")?;
        let lease = GateMemory::lease(&context)?;
        let latch = Arc::new(Latch { lease, state: AtomicU8::new(CLOSED) });
        // The alarm is set first, because queuing the wait can block behind an earlier hold.
        let alarm = GATES.set(Instant::now() + limit.min(MAX_HOLD), &Waker::from(latch.clone()));
        let _alarm = alarm.inspect_err(|_| _ = latch.release(OPENED))?;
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

    /// Lets the stream go on. This is a store to memory, with no driver call or lock.
    ///
    /// # Errors
    ///
    /// [`GateExpired`](ErrorKind::GateExpired) if the time limit had already opened it.
    pub fn open(&self) -> Result<(), Error> {
        fork::check("Gate::open")?;
        if self.latch.release(OPENED) == EXPIRED {
            let advice = "the time limit opened the gate first, so the held work has been free \
                          to run; give a longer limit, and do not wait for a held stream";
            return Err(Error::new(ErrorKind::GateExpired, "Gate::open", advice));
        }
        Ok(())
    }

    /// Returns whether the time limit opened the gate.
    pub fn has_expired(&self) -> bool {
        self.latch.state.load(Ordering::Acquire) == EXPIRED
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // The child of a fork may not have the mapped page at all.
        if !fork::in_child() {
            self.latch.release(OPENED);
        }
    }
}
