//! The numbers of scopes and spans.

use std::sync::atomic::{AtomicU64, Ordering};

/// Counts up. Ids are unique among profilers, so that another one's scope draws no arrow here.
pub fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
