//! Idle events for markers: bounded, lock-free, and sharded by stream.

use super::marker::Node;
use crossbeam_queue::ArrayQueue;
use std::sync::OnceLock;
use triomphe::UniqueArc;

const SHARDS: usize = 16;
const UNTIMED_PER_SHARD: usize = 512;
/// The profiler holds two for each scope until it collects.
const TIMED_PER_SHARD: usize = 2048;

type Shard = OnceLock<Box<ArrayQueue<UniqueArc<Node>>>>;

#[derive(Default)]
pub(super) struct Pool {
    shards: [[Shard; 2]; SHARDS],
}

impl Pool {
    #[inline]
    fn shard(&self, serial: usize, timed: bool) -> &ArrayQueue<UniqueArc<Node>> {
        let capacity = if timed { TIMED_PER_SHARD } else { UNTIMED_PER_SHARD };
        self.shards[serial % SHARDS][usize::from(timed)]
            .get_or_init(|| Box::new(ArrayQueue::new(capacity)))
    }

    #[inline]
    pub fn take(&self, serial: usize, timed: bool) -> Option<UniqueArc<Node>> {
        self.shard(serial, timed).pop()
    }

    /// Keeps an event for reuse, or destroys it if the shard is full.
    #[inline]
    pub fn put(&self, serial: usize, node: UniqueArc<Node>) {
        if let Err(surplus) = self.shard(serial, node.timed).push(node) {
            Node::destroy(surplus);
        }
    }

    pub fn destroy_all(&self) {
        for shard in self.shards.iter().flatten().filter_map(OnceLock::get) {
            std::iter::from_fn(|| shard.pop()).for_each(Node::destroy);
        }
    }
}
