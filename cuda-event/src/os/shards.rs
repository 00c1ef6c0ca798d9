//! Several locks in place of one, so that launching threads seldom meet.

use super::lock::unpoisoned;
use std::sync::{Mutex, MutexGuard};

const SHARDS: usize = 32;

/// Shards are aligned so that no two share a cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Shard<T>(Mutex<T>);

/// Values behind a lock each, among which a key chooses.
#[derive(Debug, Default)]
pub struct Shards<T>([Shard<T>; SHARDS]);

impl<T> Shards<T> {
    /// Locks the shard that `key` always gets.
    pub fn lock(&self, key: usize) -> MutexGuard<'_, T> {
        unpoisoned(self.0[key % SHARDS].0.lock())
    }

    /// Locks each shard in turn.
    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        (0..SHARDS).map(|key| self.lock(key))
    }
}
