//! The starts and ends of scopes on timelines, until a round of collection takes them.

use crate::os::cache::prepare_to_write;
use crate::os::shards::Shards;
use crate::profiler::model::{Ending, Label};
use crate::timeline::Stamp;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Each unfinished scope holds two of the driver's events, so their number is bounded.
const MAX_UNFINISHED: usize = 65_536;
/// A shard with this many boundaries is worth collecting early, before the pool of events runs dry.
const BURST: usize = 768;
const MAX_SPARE_CAPACITY: usize = 2048;

/// One end of a scope. The start is sent at once, since the host may stall before it ends the scope.
pub struct Boundary {
    pub label: Arc<Label>,
    pub stamp: Stamp,
    pub kind: BoundaryKind,
}

pub enum BoundaryKind {
    /// The host had queued it by this time. An end has that time in its `Ending`.
    Start(Instant),
    End(Ending),
    /// The end could not be recorded, so the boundary has the start's stamp again.
    Abandoned,
    /// The same, but no span was wanted, so none counts as dropped.
    Cancelled,
}

#[derive(Default)]
pub struct BoundaryInbox {
    /// A track always uses the same shard, so that its boundaries stay in order.
    shards: Shards<Vec<Boundary>>,
    /// How many scopes have been started, and not yet given to `count_finished`.
    unfinished: AtomicUsize,
    /// How many scopes a launching thread could not record.
    dropped: AtomicU64,
}

impl BoundaryInbox {
    pub fn is_full(&self) -> bool {
        self.unfinished.load(Relaxed) >= MAX_UNFINISHED
    }

    /// Returns true if the boundary makes a burst, for which the collector should be woken early.
    pub fn push(&self, track: usize, boundary: Boundary) -> bool {
        if matches!(boundary.kind, BoundaryKind::Start(_)) {
            self.unfinished.fetch_add(1, Relaxed);
        }
        let mut boundaries = self.shards.lock(track);
        boundaries.push(boundary);
        // The collector had this list last. The next record hides the time to fetch it.
        prepare_to_write(boundaries.as_ptr_range().end);
        boundaries.len() == BURST
    }

    /// Takes every boundary. Each shard gets `spare` in exchange, and its own list becomes the next
    /// spare, so that launching threads seldom have to grow one.
    pub fn drain(&self, spare: &mut Vec<Boundary>, mut take: impl FnMut(Boundary)) {
        for mut shard in self.shards.each().filter(|shard| !shard.is_empty()) {
            std::mem::swap(&mut *shard, spare);
            drop(shard);
            spare.drain(..).for_each(&mut take);
            spare.shrink_to(MAX_SPARE_CAPACITY);
        }
    }

    pub fn count_finished(&self, scopes: usize) {
        self.unfinished.fetch_sub(scopes, Relaxed);
    }

    pub fn count_dropped(&self) {
        self.dropped.fetch_add(1, Relaxed);
    }

    pub fn take_dropped(&self) -> u64 {
        self.dropped.swap(0, Relaxed)
    }

    /// Whether any scope is unfinished, here or further along the pipeline.
    pub fn has_work(&self) -> bool {
        self.unfinished.load(Relaxed) > 0 || self.has_new()
    }

    pub fn has_new(&self) -> bool {
        self.shards.each().any(|shard| !shard.is_empty())
    }
}

#[cfg(test)]
impl BoundaryInbox {
    pub fn lock_for_test(&self) -> impl Sized {
        self.shards.lock(0)
    }
}
