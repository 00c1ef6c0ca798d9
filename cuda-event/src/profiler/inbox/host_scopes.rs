//! Host scopes, from their start until they are collected.

use crate::os::shards::Shards;
use crate::profiler::model::{Ending, Label, NameHash, Path, Span, Totals};
use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// This many spans can wait for collection, or the profiler's capacity if that is more.
const MIN_ROOM: usize = 262_144;
/// Room is taken this many spans at a time, so that threads seldom write the shared count.
const RESERVATION: usize = 256;

/// An open scope's place in the inbox.
#[derive(Clone, Copy, Debug)]
pub struct OpenHostScope {
    key: Key,
    /// The id of the scope around it.
    parent: Option<u64>,
}

/// A thread's number and a scope's id, so a thread's innermost scope is its last.
type Key = (usize, u64);

/// Its span is made when it is collected, to spare the thread that ends it.
struct Ended {
    label: Arc<Label>,
    parent: Option<u64>,
    ending: Ending,
    path: Path,
}

/// The host scopes that have ended since the last round of collection.
pub struct HostBatch {
    pub spans: Vec<Span>,
    /// The totals of the spans for which there was no room. They still count in the summary.
    pub overflow: Totals,
    pub overflowed: u64,
}

#[derive(Default)]
struct Shard {
    open: BTreeMap<Key, NameHash>,
    ended: Vec<Ended>,
    overflow: Totals,
    overflowed: u64,
}

pub struct HostInbox {
    /// A thread always uses the same shard.
    shards: Shards<Shard>,
    room: usize,
    reserved: AtomicUsize,
    epoch: Instant,
}

impl HostInbox {
    pub fn new(capacity: usize, epoch: Instant) -> Self {
        Self { shards: Shards::default(), room: capacity.max(MIN_ROOM), reserved: 0.into(), epoch }
    }

    /// Opens a scope on this thread.
    pub fn open(&self, label: &Label) -> OpenHostScope {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let key = (THREAD.with(|thread| *thread), label.id);
        let open = &mut self.shards.lock(key.0).open;
        // Unless another thread shares the shard, the last is the one, and needs no search.
        let last = open.last_key_value().filter(|(last, _)| **last < key);
        let outer =
            last.or_else(|| open.first_key_value().and_then(|_| open.range(..key).next_back()));
        let parent = outer.filter(|(outer, _)| outer.0 == key.0).map(|(outer, _)| outer.1);
        open.insert(key, label.name_hash());
        OpenHostScope { key, parent }
    }

    pub fn close(&self, scope: OpenHostScope, label: Arc<Label>, ending: Ending) {
        let OpenHostScope { key, parent } = scope;
        let shard = &mut *self.shards.lock(key.0);
        let name = shard.open.remove(&key).expect("a scope ends once");
        let outer = parent.map(|_| shard.open.range((key.0, 0)..)).unwrap_or_default();
        let path =
            Path::of(outer.take_while(|(outer, _)| **outer < key).map(|(_, name)| *name), name);
        let ended = Ended { label, parent, ending, path };
        let reserve = |reserved| (reserved < self.room).then_some(reserved + RESERVATION);
        if shard.ended.len() % RESERVATION != 0
            || self.reserved.fetch_update(Relaxed, Relaxed, reserve).is_ok()
        {
            shard.ended.push(ended);
        } else {
            shard.overflow.add(&self.span(ended));
            shard.overflowed += 1;
        }
    }

    fn span(&self, Ended { label, parent, ending, path }: Ended) -> Span {
        Span { path, ..Span::on_host(label, parent, ending, self.epoch) }
    }

    pub fn is_empty(&self) -> bool {
        self.shards.each().all(|shard| shard.is_empty())
    }

    /// Takes each shard's batch in turn.
    pub fn drain(&self) -> impl Iterator<Item = HostBatch> {
        self.shards.each().filter(|shard| !shard.is_empty()).map(|mut shard| {
            self.reserved.fetch_sub(shard.ended.len().next_multiple_of(RESERVATION), Relaxed);
            let (ended, overflow, overflowed) =
                (take(&mut shard.ended), take(&mut shard.overflow), take(&mut shard.overflowed));
            drop(shard);
            HostBatch {
                spans: ended.into_iter().map(|it| self.span(it)).collect(),
                overflow,
                overflowed,
            }
        })
    }
}

impl Shard {
    fn is_empty(&self) -> bool {
        self.ended.is_empty() && self.overflowed == 0
    }
}
