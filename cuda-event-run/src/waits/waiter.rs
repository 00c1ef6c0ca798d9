//! One thread's waits: which of them are worth taking from the driver, and how long they last.

use super::listed::{Exit, Listed, Subject};
use super::totals::Stopwatch;
use crate::cancellation::Uncancellable;
use crate::driver::{self, Handle, Relaxed};
use crate::queues::{Place, Queue, captures, follower};
use crate::sync::{IS_ACTIVE, lock};
use cuda_event::StepWaiter;
use cuda_event::sys::CUresult;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A shorter wait would be spun through anyway, and our calls would only lengthen it.
const SHORT_WAIT: Duration = Duration::from_micros(200);
/// The sleep while a stream is full. Its hundreds of operations keep the device busy for longer.
const FULL_STREAM_SLEEP: Duration = Duration::from_millis(2);
/// Kinds of step share this many accounts.
const ACCOUNTS: usize = 256;
const FIRST_CREDIT: u8 = 4;
/// An odd number with well mixed bits, for hashing.
const MIXER: u64 = 0x517c_c1b7_2722_0a95;

pub struct ThreadWaiter {
    waiter: StepWaiter,
    /// A hash of what this thread has launched since its last wait, which names the kind of step.
    key: u64,
    /// A long wait earns credit, and a short one spends it. With none, a wait is left to the driver.
    /// Each kind of step has its own, since one long wait is often followed by many short ones.
    credit: [u8; ACCOUNTS],
    /// The wait that is under way, which lasts until the driver's own call has returned.
    stopwatch: Option<Stopwatch>,
    /// These last as long, if we have taken the wait. No capture was open when it began, so one
    /// that has begun since must not make the driver's call fail.
    taken: Option<(Listed, Relaxed)>,
}

impl ThreadWaiter {
    pub fn new() -> Self {
        let credit = [FIRST_CREDIT; ACCOUNTS];
        Self { waiter: StepWaiter::new(), key: 0, credit, stopwatch: None, taken: None }
    }

    #[inline]
    pub fn note_launch(&mut self, Handle(handle): Handle) {
        self.key = (self.key.rotate_left(5) ^ handle as u64).wrapping_mul(MIXER);
    }

    fn credit(&mut self) -> &mut u8 {
        &mut self.credit[(self.key >> 56) as usize % ACCOUNTS]
    }

    /// Starts a wait, and returns whether it is likely to be long.
    pub fn begin(&mut self) -> bool {
        self.stopwatch = Some(Stopwatch::start());
        *self.credit() > 0
    }

    /// Sleeps until our events say that the driver's call will return at once. Returns the call's
    /// answer if it must no longer be made.
    pub fn wait(&mut self, subject: Subject) -> Option<CUresult> {
        let mut places = awaited(&subject);
        if places.first()?.queue.context.has_wait_flag() {
            return None;
        }
        let (listed, _) = self.taken.insert(take(subject)?);
        // This is read after listing the wait, so a capture that begins now sees us or is seen.
        let is_declined = captures::any_is_open();
        let mut has_finished = || {
            if is_declined || !IS_ACTIVE.load(SeqCst) {
                return Err(Exit::ToDriver);
            }
            while let Some(place) = places.last() {
                match place.has_finished() {
                    Ok(true) => places.pop(),
                    Ok(false) => return Ok(false),
                    // The program's handle has died with its context.
                    Err(code) if place.queue.context.has_ended() => return Err(Exit::Answer(code)),
                    Err(_) => return Err(Exit::ToDriver),
                };
            }
            Ok(true)
        };
        match self.waiter.wait_until(self.key, || listed.poll(&mut has_finished)) {
            Ok(()) | Err(Exit::ToDriver) => None,
            Err(Exit::Answer(code)) => Some(code),
        }
    }

    /// Sleeps while the stream is full and moving. Returns whether it has slept.
    pub fn wait_for_room(&mut self, queue: &Arc<Queue>) -> bool {
        let patience = || lock(&queue.room).patience(queue.finished(), queue.len());
        if patience().is_none() || queue.context.has_wait_flag() {
            return false;
        }
        let _uncancellable = Uncancellable::new();
        self.taken = take(Subject::Turn(queue.clone()));
        let (began, mut has_slept) = (Instant::now(), false);
        let mut last_move = (began, queue.finished());
        while self.taken.is_some() && !captures::any_is_open() {
            queue.advance(|event| queue.context.has_finished(event));
            if queue.finished() != last_move.1 {
                lock(&queue.room)
                    .note_wait(last_move.0.elapsed().saturating_sub(FULL_STREAM_SLEEP));
                last_move = (Instant::now(), queue.finished());
            }
            let Some(patience) = patience() else { break };
            if has_slept && last_move.0.elapsed() > patience {
                lock(&queue.room).note_stop(last_move.1);
                break;
            }
            std::thread::sleep(FULL_STREAM_SLEEP);
            has_slept = true;
        }
        has_slept
    }

    /// Ends the wait, if this call was one.
    #[inline]
    pub fn end(&mut self) {
        self.taken = None;
        if let Some(stopwatch) = self.stopwatch.take() {
            self.learn(stopwatch.stop());
        }
    }

    fn learn(&mut self, waited: Duration) {
        let earned = u8::try_from(waited.as_nanos() / SHORT_WAIT.as_nanos()).unwrap_or(u8::MAX);
        let credit = self.credit();
        *credit = credit.saturating_sub(1).saturating_add(earned);
        self.key = 0;
    }
}

/// Returns `None` if the call must go to the driver as it is.
fn take(subject: Subject) -> Option<(Listed, Relaxed)> {
    // A call that we do not know could take this one's turn.
    let is_unguarded = matches!(subject, Subject::Turn(_)) && driver::is_newer_than_our_headers();
    // During a capture, the driver may have to refuse the call.
    let relaxed = (!is_unguarded && !captures::any_is_open()).then(Relaxed::new)??;
    Some((Listed::new(subject), relaxed))
}

/// Returns the last progress event in each stream that the driver's own call would wait for.
fn awaited(subject: &Subject) -> Vec<Place> {
    let queues = match subject {
        Subject::Event(_, record) => {
            return Vec::from_iter(record.can_be_polled().then(|| record.clone()));
        }
        Subject::Stream(queue) | Subject::Turn(queue) => {
            follower::busy_queues(|it| queue.covers(it))
        }
        Subject::Context(context) => follower::busy_queues(|it| it.is_in(*context)),
    };
    queues.iter().filter_map(Queue::last_marked).collect()
}

#[test]
fn short_waits_go_to_the_driver_and_a_long_one_among_them_does_not() {
    let mut waiter = ThreadWaiter::new();
    let mut is_ours = |kernel, micros| {
        waiter.note_launch(Handle(kernel));
        let had_credit = *waiter.credit() > 0;
        waiter.learn(Duration::from_micros(micros));
        had_credit
    };
    for step in 0..20 {
        assert!(is_ours(0x1000, 3000));
        let short_ones = (0..50).filter(|_| is_ours(0x2000, 5)).count();
        assert_eq!(short_ones, if step == 0 { FIRST_CREDIT.into() } else { 0 });
    }
    assert_eq!([is_ours(0x2000, 1000), is_ours(0x2000, 1000)], [false, true]);
}
