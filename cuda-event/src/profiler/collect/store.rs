//! The spans and totals that have been collected, and the hooks that are sent each new span.

use super::hook::Hook;
use crate::profiler::inbox::HostBatch;
use crate::profiler::model::{Span, Totals};
use std::collections::VecDeque;

/// What has been collected since the last drain.
#[derive(Clone, Default)]
pub struct Collected {
    pub spans: VecDeque<Span>,
    pub totals: Totals,
    pub dropped: u64,
}

pub(crate) struct Store {
    capacity: usize,
    pub collected: Collected,
    pub hooks: Vec<Hook>,
}

impl Store {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, collected: Collected::default(), hooks: Vec::new() }
    }

    pub(super) fn add(&mut self, new_spans: Vec<Span>, newly_dropped: u64) {
        self.hooks.iter().for_each(|hook| hook.send(&new_spans, newly_dropped));
        let Collected { spans, totals, dropped } = &mut self.collected;
        *dropped += newly_dropped;
        for span in new_spans {
            totals.add(&span);
            spans.push_back(span);
            if spans.len() > self.capacity {
                spans.pop_front();
                *dropped += 1;
            }
        }
    }

    pub(super) fn add_host_batch(&mut self, batch: HostBatch) {
        self.add(batch.spans, batch.overflowed);
        self.collected.totals.merge(&batch.overflow);
    }
}

#[test]
fn host_spans_that_find_no_room_still_count_in_the_summary() {
    use crate::profiler::inbox::HostInbox;
    const ROOM: usize = 262_144;

    let Span { label, ending, .. } = Span::for_test("step");
    let inbox = HostInbox::new(ROOM, label.began);
    // The second round has the same room, so the first gave all of it back.
    for _ in 0..2 {
        let mut store = Store::new(usize::MAX);
        (0..ROOM + 10).for_each(|_| inbox.close(inbox.open(&label), label.clone(), ending.clone()));
        inbox.drain().for_each(|batch| store.add_host_batch(batch));
        let Collected { spans, totals, dropped } = store.collected;
        assert_eq!((spans.len(), dropped), (ROOM, 10));
        assert_eq!(totals.into_rows()[0].all.count, ROOM as u64 + 10);
        assert!(inbox.is_empty());
    }
}
