//! The bounded queue between the store and the thread of an `on_spans` hook.

use crate::os::threads::shielded;
use crate::profiler::model::Span;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

const MAX_BACKLOG: usize = 262_144;

/// The sending side. Dropping it ends the hook's thread, once that has caught up.
pub struct Hook {
    batches: mpsc::Sender<Vec<Span>>,
    counts: Arc<HookCounts>,
}

#[derive(Default)]
pub struct HookCounts {
    /// The spans that were sent, and that the hook has not finished with.
    backlog: AtomicUsize,
    missed: AtomicU64,
}

impl HookCounts {
    pub fn missed(&self) -> u64 {
        self.missed.load(Relaxed)
    }
}

impl Hook {
    /// Also returns the body of the thread, which gives `call` each batch and the count of missed
    /// spans so far.
    pub fn new(mut call: impl FnMut(&[Span], u64)) -> (Self, impl FnOnce()) {
        let (batches, received) = mpsc::channel::<Vec<Span>>();
        let counts = Arc::<HookCounts>::default();
        (Self { batches, counts: counts.clone() }, move || {
            for batch in received {
                shielded(|| call(&batch, counts.missed()));
                counts.backlog.fetch_sub(batch.len().max(1), Relaxed);
            }
        })
    }

    pub fn counts(&self) -> &Arc<HookCounts> {
        &self.counts
    }

    pub(super) fn send(&self, spans: &[Span], dropped: u64) {
        let room = MAX_BACKLOG.saturating_sub(self.counts.backlog.load(Relaxed));
        let (batch, unsent) = spans.split_at(room.min(spans.len()));
        self.counts.missed.fetch_add(dropped + unsent.len() as u64, Relaxed);
        // An empty batch tells the hook that the count has changed, even if it is in its last call.
        if !batch.is_empty() || dropped > 0 && room > 0 {
            self.counts.backlog.fetch_add(batch.len().max(1), Relaxed);
            let _ = self.batches.send(batch.to_vec());
        }
    }
}
