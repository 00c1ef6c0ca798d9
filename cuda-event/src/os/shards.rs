//! Several locks in place of one, so that launching threads seldom meet.

use crate::os::lock::unpoisoned;
use std::sync::{Mutex, MutexGuard};

const SHARDS: usize = 32;

/// Shards are aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard<T>(Mutex<T>);

#[derive(Default)]
pub(crate) struct Shards<T>([Shard<T>; SHARDS]);

impl<T> Shards<T> {
    pub fn lock(&self, key: usize) -> MutexGuard<'_, T> {
        unpoisoned(self.0[key % SHARDS].0.lock())
    }

    /// Locks each shard in turn.
    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        (0..SHARDS).map(|key| self.lock(key))
    }
}
