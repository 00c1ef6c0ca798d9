//! Several locks in place of one, so that threads that drive different GPUs seldom meet.

use std::sync::{Mutex, MutexGuard, PoisonError};

const SHARD_BITS: u32 = 4;
/// Multiplying by this brings every bit of an address into the highest ones.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Ignores poison, since a note that is half written can at worst spoil a report.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Shards<T>([Mutex<T>; 1 << SHARD_BITS]);

impl<T> Shards<T> {
    pub fn lock(&self, address: usize) -> MutexGuard<'_, T> {
        lock(&self.0[((address as u64).wrapping_mul(GOLDEN_RATIO) >> (64 - SHARD_BITS)) as usize])
    }

    /// Locks each shard in turn.
    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        self.0.iter().map(lock)
    }
}
