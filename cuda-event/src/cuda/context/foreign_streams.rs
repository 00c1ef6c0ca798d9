//! What we remember about streams that we do not own.
//!
//! Handles are reused, so streams are told apart by `cuStreamGetId`.

use super::pool::{Pool, StreamState};
use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::wait::WaitPolicy;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Nobody tells us when such a stream is destroyed, so idle ones are forgotten past this many.
const MAX_IDLE_STREAMS: usize = 1024;
/// Each thread remembers this many streams for itself, so that marking one takes no lock.
const RECENT_STREAMS: usize = 32;

/// The states of the other crates' streams that have been marked in one context.
#[derive(Default)]
pub(crate) struct ForeignStreams(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_id: BTreeMap<u64, Arc<StreamState>>,
    /// Sweeps grow rarer as this grows, so that their cost for each stream stays constant.
    kept_at_last_sweep: usize,
}

impl ForeignStreams {
    pub fn get(&self, stream_id: u64, pool: &Arc<Pool>) -> Arc<StreamState> {
        let Known { by_id, kept_at_last_sweep } = &mut *unpoisoned(self.0.lock());
        if by_id.len() >= MAX_IDLE_STREAMS + 2 * *kept_at_last_sweep {
            by_id.retain(|_, state| {
                Arc::strong_count(state) > 1 || state.history.policy() != WaitPolicy::default()
            });
            *kept_at_last_sweep = by_id.len();
        }
        by_id.entry(stream_id).or_insert_with(|| StreamState::new(pool.clone(), None)).clone()
    }
}

struct Recent {
    stream_id: u64,
    state: Arc<StreamState>,
}

thread_local! {
    static RECENT: RefCell<[Option<Recent>; RECENT_STREAMS]> =
        const { RefCell::new([const { None }; RECENT_STREAMS]) };
}

/// Returns a stream's state without a lock if this thread used it lately, or else calls `find`.
#[inline]
pub(crate) fn recent_or(
    context_id: u64,
    stream_id: u64,
    find: impl FnOnce() -> Result<Arc<StreamState>>,
) -> Result<Arc<StreamState>> {
    let index = stream_id as usize % RECENT_STREAMS;
    let known = RECENT.try_with(|recent| {
        let recent = recent.borrow();
        let Recent { stream_id: id, state } = recent[index].as_ref()?;
        (*id == stream_id && state.context_id() == context_id).then(|| state.clone())
    });
    if let Ok(Some(state)) = known {
        return Ok(state);
    }
    let state = find()?;
    let entry = Recent { stream_id, state: state.clone() };
    // This fails only while the thread is ending.
    let _replaced = RECENT.try_with(|recent| recent.borrow_mut()[index].replace(entry));
    Ok(state)
}

#[test]
fn idle_streams_are_forgotten_but_busy_and_configured_ones_stay() {
    let streams = ForeignStreams::default();
    let pool = Pool::new(crate::cuda::driver::Handle(std::ptr::null_mut()), 1);
    let busy = streams.get(0, &pool);
    streams.get(1, &pool).history.set_policy(WaitPolicy::Spin);
    (2..10_000).for_each(|id| drop(streams.get(id, &pool)));
    assert!(unpoisoned(streams.0.lock()).by_id.len() <= MAX_IDLE_STREAMS + 4);
    assert!(Arc::ptr_eq(&busy, &streams.get(0, &pool)));
    assert_eq!(streams.get(1, &pool).history.policy(), WaitPolicy::Spin);
}
