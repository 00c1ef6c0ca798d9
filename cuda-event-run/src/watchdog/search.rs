//! Finds the threads that wait while the device makes no progress, and reports each stall once.
//!
//! Progress is the end of any operation that was queued before the wait began, in any stream,
//! since streams can hold each other up in ways that we do not see. There are only so many of
//! those, so a stream that stays busy cannot hide another's stall.

use super::causes::{self, streams_behind, unseen_steps};
use super::describe;
use super::threads::{self, Activity, Target, Waiter};
use crate::queues::{LOOKS, MAX_SHARING, Queue, Snapshot, events, follower};
use crate::state::{State, Suspects, Trouble};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// More stalls than this at once say nothing new, and would flood the log.
const MAX_OPEN_STALLS: usize = 4;

/// Names one wait by its thread, its first look, and whether it is polling.
type Key = (u32, u64, bool);

/// A thread that has waited for the limit, with no progress.
struct Stuck {
    waiter: Waiter,
    /// The queues that it waits for.
    queues: Vec<Arc<Queue>>,
    /// How many operations had finished in those queues.
    finished: u64,
    still_for: Duration,
}

#[derive(Clone, Copy)]
struct Progress {
    operations_ahead: usize,
    moved_at: Duration,
}

pub struct Search {
    limit: Duration,
    /// A poller that asks less often than this, in looks, is not waiting.
    max_quiet_looks: u32,
    /// The threads that were in a call or polling at the last look, longest first.
    waiters: Vec<Waiter>,
    progress: FxHashMap<Key, Progress>,
    /// The stalls that have been reported, and have not ended.
    open: Vec<Stuck>,
}

#[derive(Default)]
pub struct Findings {
    pub stalls: Vec<(State, Trouble)>,
    /// The thread of each stall that has ended.
    pub ended: Vec<Waiter>,
    /// Whether some stall is too long to be several operations that we see as one.
    pub is_certain: bool,
}

impl Stuck {
    fn may_share_a_cause_with(&self, other: &Self) -> bool {
        let is_shared = |queue| other.queues.iter().any(|it| Arc::ptr_eq(it, queue));
        self.queues.is_empty() || other.queues.is_empty() || self.queues.iter().any(is_shared)
    }

    /// Whether the same wait goes on, at the same operations.
    fn is_unchanged(&self, progress: &FxHashMap<Key, Progress>) -> bool {
        progress.contains_key(&key(&self.waiter)) && finished_in(&self.queues) == self.finished
    }
}

fn key(waiter: &Waiter) -> Key {
    (waiter.thread, waiter.first_look, waiter.activity == Activity::Polling)
}

fn finished_in(queues: &[Arc<Queue>]) -> u64 {
    queues.iter().map(|queue| queue.finished()).sum()
}

impl Search {
    pub fn new(limit: Duration, period: Duration) -> Self {
        let max_quiet_looks = (limit / 2).div_duration_f64(period) as u32;
        let (waiters, progress, open) = Default::default();
        Self { limit, max_quiet_looks, waiters, progress, open }
    }

    /// Returns where the process stands, with the waits that the last look found.
    pub fn state(&self, now: Duration) -> State {
        self.state_with(&Snapshot::of_all(follower::busy_queues(|_| true)), None, now)
    }

    /// Returns the longest that a wait has gone without progress.
    pub fn longest(&self, now: Duration) -> Duration {
        self.progress.values().map(|it| now - it.moved_at).max().unwrap_or_default()
    }

    /// Returns the state, and the operations that threads wait for, or else all that are under way.
    pub fn standing(&self, now: Duration) -> (State, Suspects) {
        let streams = Snapshot::of_all(follower::busy_queues(|_| true));
        let waiters = self.waiters.iter().filter(|it| it.first_seen < now);
        let first_look = waiters.clone().map(|it| it.first_look).max().unwrap_or(0);
        let mut behind = Vec::from_iter(waiters.flat_map(|it| streams_behind(it, &streams)));
        if behind.is_empty() {
            behind.extend((0..streams.len()).filter(|it| streams[*it].is_known_to_be_busy()));
        }
        let suspects =
            describe::suspects(&streams, causes::of_stall(first_look, &behind, &streams));
        (self.state_with(&streams, None, now), suspects)
    }

    fn state_with(&self, streams: &[Snapshot], first: Option<&Waiter>, now: Duration) -> State {
        // A call that only one look has seen is no wait.
        let others = self.waiters.iter().filter(|it| it.is_active && it.first_seen < now);
        let threads = describe::threads(first.into_iter().chain(others), now);
        State { streams: describe::streams(streams), threads }
    }

    pub fn look(&mut self, now: Duration) -> Findings {
        self.waiters = threads::waiters(LOOKS.fetch_add(1, Relaxed), now, self.max_quiet_looks);
        self.waiters.sort_by_key(|waiter| waiter.first_seen);
        let overdue = self.find_overdue(now);
        let streams = Snapshot::of_all(follower::busy_queues(|_| !overdue.is_empty()));
        let with_streams = |(waiter, still_for)| {
            let behind = streams_behind(&waiter, &streams);
            let queues = behind.iter().map(|it| streams[*it].queue.clone()).collect::<Vec<_>>();
            (Stuck { waiter, finished: finished_in(&queues), queues, still_for }, behind)
        };
        let stuck: Vec<_> = overdue.into_iter().map(with_streams).collect();
        let mut findings = Findings::default();
        self.open.retain(|stall| {
            let goes_on = stall.is_unchanged(&self.progress)
                || stuck.iter().any(|(it, _)| it.may_share_a_cause_with(stall));
            findings.ended.extend((!goes_on).then_some(stall.waiter));
            goes_on
        });
        for (stall, behind) in stuck.into_iter().filter(|(it, _)| it.waiter.is_active) {
            let steps = behind.iter().map(|it| unseen_steps(&streams[*it])).max().unwrap_or(1);
            let is_certain = stall.still_for >= self.limit.saturating_mul(steps as u32);
            findings.is_certain |= is_certain;
            // A few quick kernels that share an event are worth a report that says so. A longer
            // stretch without events may well be a backlog.
            let is_due = is_certain || steps <= MAX_SHARING as usize;
            let is_new = !self.open.iter().any(|it| it.may_share_a_cause_with(&stall));
            if is_due && is_new && self.open.len() < MAX_OPEN_STALLS {
                let suspects = describe::suspects(
                    &streams,
                    causes::of_stall(stall.waiter.first_look, &behind, &streams),
                );
                let trouble = Trouble::Stall { seconds: stall.still_for.as_secs_f64(), suspects };
                findings
                    .stalls
                    .push((self.state_with(&streams, Some(&stall.waiter), now), trouble));
                self.open.push(stall);
            }
        }
        findings
    }

    /// Returns the threads that have seen no progress for the limit, each with how long.
    fn find_overdue(&mut self, now: Duration) -> Vec<(Waiter, Duration)> {
        let before = std::mem::take(&mut self.progress);
        let busy = follower::busy_queues(|_| !self.waiters.is_empty());
        let mut overdue = Vec::new();
        for &waiter in &self.waiters {
            let key = key(&waiter);
            let (operations_ahead, is_device_busy) = count_ahead(&busy, waiter.first_look);
            let is_for_another_process =
                matches!(waiter.target, Target::Event(event) if events::is_shared(event));
            let may_be_stuck =
                is_device_busy || is_for_another_process || waiter.activity == Activity::Waiting;
            let unmoved = before.get(&key).filter(|it| it.operations_ahead == operations_ahead);
            let moved_at = unmoved.filter(|_| may_be_stuck).map_or(now, |it| it.moved_at);
            self.progress.insert(key, Progress { operations_ahead, moved_at });
            overdue.extend((now - moved_at >= self.limit).then_some((waiter, now - moved_at)));
        }
        overdue
    }
}

/// Returns how many operations are ahead of a wait, and whether any is known to be unfinished. One
/// that has no event after it may have finished long ago.
fn count_ahead(queues: &[Arc<Queue>], first_look: u64) -> (usize, bool) {
    queues.iter().fold((0, false), |(count, is_busy), queue| {
        queue.read(|_, operations| {
            let ahead = operations.partition_point(|operation| operation.look <= first_look);
            let is_marked = operations.range(..ahead).any(|operation| operation.event.is_some());
            (count + ahead, is_busy || is_marked)
        })
    })
}
