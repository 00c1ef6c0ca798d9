//! The spans and totals that have been collected.

use super::span::Span;
use super::summary::Totals;
use std::collections::VecDeque;

pub(super) struct Store {
    capacity: usize,
    pub spans: VecDeque<Span>,
    pub totals: Totals,
    pub dropped: u64,
}

impl Store {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, spans: VecDeque::new(), totals: Totals::default(), dropped: 0 }
    }

    pub fn add(&mut self, spans: Vec<Span>) {
        for span in spans {
            self.totals.add(&span);
            self.spans.push_back(span);
            if self.spans.len() > self.capacity {
                self.spans.pop_front();
                self.dropped += 1;
            }
        }
    }
}
