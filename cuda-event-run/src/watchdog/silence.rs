//! `--silence`: notices a process that has used the device, and then neither gives it work nor has
//! any finish.

use crate::queues::{Context, follower};
use std::time::Duration;

pub struct Silence {
    limit: Option<Duration>,
    /// How many operations have been queued, and how many are unfinished.
    counts: (u64, usize),
    since: Duration,
    is_reported: bool,
}

pub enum Change {
    HasLasted(Duration),
    HasEnded(Duration),
}

impl Silence {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, counts: (0, 0), since: Duration::ZERO, is_reported: false }
    }

    /// Returns for how long no operation has been queued, and none has finished.
    pub fn length(&self, now: Duration) -> Duration {
        now - self.since
    }

    pub fn look(&mut self, now: Duration) -> Option<Change> {
        let queued = Context::all().iter().map(|context| context.operations()).sum();
        let unfinished = follower::busy_queues(|_| true).iter().map(|queue| queue.len()).sum();
        let lasted = now - self.since;
        if std::mem::replace(&mut self.counts, (queued, unfinished)) != self.counts {
            self.since = now;
            return std::mem::take(&mut self.is_reported).then_some(Change::HasEnded(lasted));
        }
        let is_long = queued > 0 && self.limit.is_some_and(|limit| lasted >= limit);
        let is_due = is_long && !std::mem::replace(&mut self.is_reported, true);
        is_due.then_some(Change::HasLasted(lasted))
    }
}
