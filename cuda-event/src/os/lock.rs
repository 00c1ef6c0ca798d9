//! Locking that ignores poison: no user code runs under our locks, and `Drop` must not panic.

use std::sync::{LockResult, PoisonError};

/// Returns the guard, whether or not a panic has poisoned its lock.
pub fn unpoisoned<Guard>(result: LockResult<Guard>) -> Guard {
    result.unwrap_or_else(PoisonError::into_inner)
}
