//! Idle events for markers: bounded, lock-free, and sharded by stream.

use super::marker::PooledEvent;
use crossbeam_queue::ArrayQueue;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use triomphe::UniqueArc;

const SHARDS: usize = 16;
const UNTIMED_PER_SHARD: usize = 512;
/// The profiler holds two for each scope until it collects.
const TIMED_PER_SHARD: usize = 2048;

type Shard = OnceLock<Box<ArrayQueue<UniqueArc<PooledEvent>>>>;

#[derive(Default)]
pub(super) struct Pool {
    shards: [[Shard; 2]; SHARDS],
}

impl Pool {
    #[inline]
    fn shard(&self, serial: usize, timed: bool) -> &ArrayQueue<UniqueArc<PooledEvent>> {
        let capacity = if timed { TIMED_PER_SHARD } else { UNTIMED_PER_SHARD };
        self.shards[serial % SHARDS][usize::from(timed)]
            .get_or_init(|| Box::new(ArrayQueue::new(capacity)))
    }

    #[inline]
    pub fn take(&self, serial: usize, timed: bool) -> Option<UniqueArc<PooledEvent>> {
        self.shard(serial, timed).pop()
    }

    /// Keeps an event for reuse, or destroys it if the shard is full.
    #[inline]
    pub fn put(&self, serial: usize, node: UniqueArc<PooledEvent>) {
        if let Err(surplus) = self.shard(serial, node.timed).push(node) {
            PooledEvent::destroy(surplus);
        }
    }

    pub fn destroy_all(&self) {
        for shard in self.shards.iter().flatten().filter_map(OnceLock::get) {
            std::iter::from_fn(|| shard.pop()).for_each(PooledEvent::destroy);
        }
    }
}

/// One stream's own idle event, in front of the pool.
///
/// Its node goes on holding the stream's route, which saves two of a marker's five atomic
/// operations. That is a cycle, so the stream closes the slot when it is dropped.
#[derive(Debug)]
pub(super) struct CachedEvent(AtomicPtr<PooledEvent>);

const EMPTY: *mut PooledEvent = ptr::null_mut();
const CLOSED: *mut PooledEvent = ptr::dangling_mut();

impl CachedEvent {
    pub fn new(open: bool) -> Self {
        Self(AtomicPtr::new(if open { EMPTY } else { CLOSED }))
    }

    #[inline]
    pub fn take(&self) -> Option<UniqueArc<PooledEvent>> {
        let is_node = |node: *mut PooledEvent| (node != EMPTY && node != CLOSED).then_some(EMPTY);
        let node = self.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, is_node).ok()?;
        // SAFETY: the exchange took the node out of the slot.
        unsafe { Self::adopt(node) }
    }

    pub fn close(&self) -> Option<UniqueArc<PooledEvent>> {
        let node = self.0.swap(CLOSED, Ordering::Acquire);
        // SAFETY: the swap took the node out of the slot.
        (node != EMPTY && node != CLOSED).then(|| unsafe { Self::adopt(node) }).flatten()
    }

    /// Puts a node in the slot of its own route, or gives it back.
    #[inline]
    pub fn put(node: UniqueArc<PooledEvent>) -> Option<UniqueArc<PooledEvent>> {
        let Some(slot) = node.route().map(|route| &raw const route.spare.0) else {
            return Some(node);
        };
        // SAFETY: the node keeps the slot alive until the exchange succeeds, and neither is used
        // after that. If it fails, the node is still ours.
        unsafe {
            if (*slot).load(Ordering::Relaxed) != EMPTY {
                return Some(node);
            }
            let raw = triomphe::Arc::into_raw(node.shareable()).cast_mut();
            let full =
                (*slot).compare_exchange(EMPTY, raw, Ordering::Release, Ordering::Relaxed).is_err();
            if full { Self::adopt(raw) } else { None }
        }
    }

    /// # Safety
    ///
    /// `raw` must come from `put`, and be held by nothing else.
    #[inline]
    unsafe fn adopt(raw: *mut PooledEvent) -> Option<UniqueArc<PooledEvent>> {
        // SAFETY: the caller vouches for it.
        triomphe::Arc::try_unique(unsafe { triomphe::Arc::from_raw(raw) }).ok()
    }
}
