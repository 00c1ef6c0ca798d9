//! Host scopes, from their start until they are collected.

use crate::os::shards::Shards;
use crate::profiler::model::{Label, NameHash, Path, Span, Totals};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// This many spans can wait for collection, or the profiler's capacity if that is more.
const MIN_ROOM: usize = 262_144;
/// Room is taken this many spans at a time, so that threads seldom write the shared count.
const RESERVATION: usize = 256;

/// An open scope. These sort by thread and then by id, so a thread's innermost scope is its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpenHostScope {
    thread: usize,
    id: u64,
    name: NameHash,
    /// The id of the scope around it.
    pub parent: Option<u64>,
}

/// The host scopes that have ended since the last round of collection.
#[derive(Default)]
pub struct HostBatch {
    pub spans: Vec<Span>,
    /// The totals of the spans for which there was no room. They still count in the summary.
    pub overflow: Totals,
    pub overflowed: u64,
}

#[derive(Default)]
struct Shard {
    open: BTreeSet<OpenHostScope>,
    ended: HostBatch,
}

pub struct HostInbox {
    /// A thread always uses the same shard.
    shards: Shards<Shard>,
    room: usize,
    reserved: AtomicUsize,
}

impl HostInbox {
    pub fn new(capacity: usize) -> Self {
        Self { shards: Shards::default(), room: capacity.max(MIN_ROOM), reserved: 0.into() }
    }

    /// Opens a scope on this thread.
    pub fn open(&self, label: &Label) -> OpenHostScope {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let thread = THREAD.with(|thread| *thread);
        let mut scope =
            OpenHostScope { thread, id: label.id, name: label.name_hash(), parent: None };
        let open = &mut self.shards.lock(scope.thread).open;
        let outer = open.range(..scope).next_back().filter(|outer| outer.thread == scope.thread);
        scope.parent = outer.map(|outer| outer.id);
        open.insert(scope);
        scope
    }

    pub fn close(&self, scope: OpenHostScope, mut span: Span) {
        let mut shard = self.shards.lock(scope.thread);
        shard.open.remove(&scope);
        let outer = shard.open.range(OpenHostScope { id: 0, ..scope }..scope);
        span.path = Path::of(outer.map(|outer| outer.name), scope.name);
        let batch = &mut shard.ended;
        let reserve = |reserved| (reserved < self.room).then_some(reserved + RESERVATION);
        if batch.spans.len() % RESERVATION != 0
            || self.reserved.fetch_update(Relaxed, Relaxed, reserve).is_ok()
        {
            batch.spans.push(span);
        } else {
            batch.overflow.add(&span);
            batch.overflowed += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shards.each().all(|shard| shard.ended.spans.is_empty() && shard.ended.overflowed == 0)
    }

    /// Takes each shard's batch in turn.
    pub fn drain(&self) -> impl Iterator<Item = HostBatch> {
        self.shards.each().map(|mut shard| {
            self.reserved.fetch_sub(shard.ended.spans.len().next_multiple_of(RESERVATION), Relaxed);
            std::mem::take(&mut shard.ended)
        })
    }
}
