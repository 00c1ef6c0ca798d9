//! What waiting knows about one stream: the order of its markers, and how long they take.

use super::forecast::{Bounds, Forecast, SAMPLES};
use super::policy::WaitPolicy;
use crate::lock::unpoisoned;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::time::{Duration, Instant};

const CLOCKED_AFTER_A_WAIT: u64 = 128;

// Aligned so that threads marking different streams share no cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct StreamHistory {
    tickets: AtomicU64,
    policy: AtomicU8,
    /// Markers read the clock only up to this ticket, so a stream that nobody waits for never does.
    clocked_until: AtomicU64,
    history: Mutex<Steps>,
}

/// Where a marker stands in its lane.
#[derive(Clone, Debug, Default)]
pub struct Position {
    /// The tickets handed out while it was recorded, its own first. A marker whose own ticket is
    /// past this range was certainly recorded later.
    pub(super) tickets: Range<u64>,
    pub(super) queued: Option<Instant>,
}

#[derive(Debug, Default)]
struct Steps {
    lengths: [Bounds<Duration>; SAMPLES],
    learned: usize,
    /// The ticket and end of the latest marker that was seen to finish.
    last: Option<(u64, Bounds<Instant>)>,
}

impl Steps {
    /// Work starts when it is queued, or when the work ahead of it ends.
    fn start(&self, queued: Instant) -> Bounds<Instant> {
        let ahead = self.last.map_or(Bounds { low: queued, high: queued }, |(_, end)| end);
        Bounds { low: ahead.low.max(queued), high: ahead.high.max(queued) }
    }
}

impl StreamHistory {
    /// Runs `record` and notes its order. No lock is held, since a record can block.
    #[inline]
    pub(crate) fn enter<T>(&self, record: impl FnOnce() -> T) -> (T, Position) {
        let first = self.tickets.fetch_add(1, Ordering::SeqCst);
        let output = record();
        let tickets = first..self.tickets.load(Ordering::SeqCst);
        let queued = (first < self.clocked_until.load(Ordering::Relaxed)).then(Instant::now);
        (output, Position { tickets, queued })
    }

    pub(crate) fn policy(&self) -> WaitPolicy {
        const ALL: [WaitPolicy; 3] = [WaitPolicy::Adaptive, WaitPolicy::Spin, WaitPolicy::Sleep];
        ALL[usize::from(self.policy.load(Ordering::Relaxed))]
    }

    pub(crate) fn set_policy(&self, policy: WaitPolicy) {
        self.policy.store(policy as u8, Ordering::Relaxed);
    }

    /// Says when work queued at `queued` started, and how long it may take.
    pub(super) fn forecast(&self, queued: Instant) -> (Bounds<Instant>, Forecast) {
        let next = self.tickets.load(Ordering::Relaxed);
        self.clocked_until.store(next + CLOCKED_AFTER_A_WAIT, Ordering::Relaxed);
        let history = unpoisoned(self.history.lock());
        let (start, mut lengths, learned) =
            (history.start(queued), history.lengths, history.learned);
        drop(history);
        (start, Forecast::from_samples(&mut lengths[..learned.min(SAMPLES)]))
    }

    pub(super) fn learn(&self, position: &Position, queued: Instant, end: Bounds<Instant>) {
        let mut history = unpoisoned(self.history.lock());
        if history.last.is_some_and(|(ticket, _)| ticket >= position.tickets.start) {
            return;
        }
        let start = history.start(queued);
        let oldest = history.learned % SAMPLES;
        history.lengths[oldest] = Bounds { low: end.low - start.high, high: end.high - start.low };
        history.learned += 1;
        history.last = Some((position.tickets.start, end));
    }
}
