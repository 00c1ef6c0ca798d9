//! Finds the threads that wait while the device makes no progress, and reports each stall once.
//!
//! Progress is the end of any operation that was queued before the wait began, in any stream,
//! since streams can hold each other up in ways that we do not see. There are only so many of
//! those, so a stream that stays busy cannot hide another's stall.

use super::causes::{queues_behind, unseen_steps};
use super::threads::{self, Activity, Waiter};
use super::wording;
use crate::queues::{MAX_SHARING, Queue, follower};
use cuda_event::internal::{Report, Watch};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// More stalls than this at once say nothing new, and would flood the log.
const MAX_OPEN_STALLS: usize = 4;

/// Names one wait by its thread, its first look, and whether it is polling.
type Key = (u32, u64, bool);

/// A thread that has waited for the limit, with no progress.
pub struct Stuck {
    pub waiter: Waiter,
    pub queues: Vec<Arc<Queue>>,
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
    pub watch: Watch,
    progress: FxHashMap<Key, Progress>,
    /// The stalls that have been reported, and have not ended.
    open: Vec<Stuck>,
}

#[derive(Default)]
pub struct Findings {
    pub reports: Vec<Report>,
    /// Whether some stall is too long to be several operations that we see as one.
    pub is_certain: bool,
}

impl Stuck {
    fn may_share_a_cause_with(&self, other: &Self) -> bool {
        let is_shared = |queue| other.queues.iter().any(|it| Arc::ptr_eq(it, queue));
        self.queues.is_empty() || other.queues.is_empty() || self.queues.iter().any(is_shared)
    }

    /// The most operations that the device may have been getting through, unseen.
    fn unseen_steps(&self) -> u32 {
        self.queues.iter().map(|queue| unseen_steps(queue)).max().unwrap_or(1) as u32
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
    pub fn new(watch: Watch) -> Self {
        Self { watch, progress: FxHashMap::default(), open: Vec::new() }
    }

    pub fn look(&mut self) -> Findings {
        let now = self.watch.tick();
        let half_the_limit = (self.watch.limit() / 2).div_duration_f64(self.watch.period()) as u32;
        let look = follower::LOOKS.fetch_add(1, Relaxed);
        let mut waiters = threads::waiters(look, now, half_the_limit);
        waiters.sort_by_key(|waiter| waiter.first_seen);
        let stuck = self.find_stuck(&waiters, now);
        let Self { watch, open, progress } = self;
        let mut findings = Findings::default();
        open.retain(|stall| {
            let goes_on = stall.is_unchanged(progress)
                || stuck.iter().any(|it| it.may_share_a_cause_with(stall));
            findings.reports.extend((!goes_on).then(|| wording::ended(watch, &stall.waiter, now)));
            goes_on
        });
        for stall in stuck.into_iter().filter(|it| it.waiter.is_active) {
            let steps = stall.unseen_steps();
            let is_certain = stall.still_for >= watch.limit().saturating_mul(steps);
            findings.is_certain |= is_certain;
            // A few quick kernels that share an event are worth a report that says so. A longer
            // stretch without events may well be a backlog.
            if !is_certain && steps > MAX_SHARING {
                continue;
            }
            if open.len() < MAX_OPEN_STALLS
                && !open.iter().any(|it| it.may_share_a_cause_with(&stall))
            {
                let is_other = |it: &&Waiter| {
                    it.thread != stall.waiter.thread && it.is_active && it.first_seen < now
                };
                let others = waiters.iter().filter(is_other);
                findings.reports.push(wording::stall(
                    watch,
                    &stall.waiter,
                    &stall.queues,
                    others,
                    now,
                ));
                open.push(stall);
            }
        }
        findings
    }

    fn find_stuck(&mut self, waiters: &[Waiter], now: Duration) -> Vec<Stuck> {
        let before = std::mem::take(&mut self.progress);
        let busy = if waiters.is_empty() { Vec::new() } else { follower::busy_queues(|_| true) };
        let mut stuck = Vec::new();
        for &waiter in waiters {
            let key = key(&waiter);
            let (operations_ahead, is_device_busy) = count_ahead(&busy, waiter.first_look);
            let may_be_stuck = is_device_busy || waiter.activity == Activity::Waiting;
            let unmoved = before.get(&key).filter(|it| it.operations_ahead == operations_ahead);
            let moved_at = unmoved.filter(|_| may_be_stuck).map_or(now, |it| it.moved_at);
            self.progress.insert(key, Progress { operations_ahead, moved_at });
            if now - moved_at >= self.watch.limit() {
                let queues = queues_behind(waiter.target);
                stuck.push(Stuck {
                    waiter,
                    finished: finished_in(&queues),
                    queues,
                    still_for: now - moved_at,
                });
            }
        }
        stuck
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
