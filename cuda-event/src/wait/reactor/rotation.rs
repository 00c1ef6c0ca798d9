//! Sources with no known order, when there are too many to pace one by one.
//!
//! They are asked in turn, a few in each round, with a rest after each round. So any number of them
//! takes a fixed share of the reactor's time, and with more of them an end is only seen later.

use super::entry::{Attention, Entry};
use crate::os::clock::Clock;
use crate::wait::pacing::{rest_after, sleep_for_age};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A round ends at either limit. The clock is read after each group of polls.
const MAX_POLLS: usize = 64;
const MAX_ROUND: Duration = Duration::from_micros(30);
const GROUP: usize = 4;

/// It belongs to the reactor's thread, so it needs no lock. Cancelled entries leave at their turn.
pub struct Rotation {
    ring: VecDeque<Arc<Entry>>,
    rests_until: Instant,
    /// When an entry last joined or left.
    changed: Instant,
    all_had_ended: bool,
}

impl Rotation {
    pub fn new(now: Instant) -> Self {
        Self { ring: VecDeque::new(), rests_until: now, changed: now, all_had_ended: false }
    }

    pub fn join(&mut self, entries: Vec<Arc<Entry>>, now: Instant) {
        if !entries.is_empty() {
            self.ring.extend(entries);
            self.changed = now;
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        (!self.ring.is_empty()).then_some(self.rests_until)
    }

    /// Returns its size if its work is finishing faster than it is retired.
    pub fn finished_backlog(&self) -> usize {
        if self.all_had_ended { self.ring.len() } else { 0 }
    }

    pub fn poll_some(&mut self, clock: &impl Clock) {
        let began = clock.now();
        let members = self.ring.len();
        let mut polled = 0;
        let mut pending = 0;
        while polled < members.min(MAX_POLLS)
            && (polled % GROUP != 0 || clock.now() - began < MAX_ROUND)
        {
            let Some(entry) = self.ring.pop_front() else { break };
            polled += 1;
            if entry.poll(Attention::Glance, clock).is_some() {
                self.ring.push_back(entry);
                pending += 1;
            }
        }
        let now = clock.now();
        if pending < polled {
            self.changed = now;
        }
        // Retiring is useful work, so only the polls that found nothing earn a rest.
        let wasted = (now - began).mul_f64(pending as f64 / polled.max(1) as f64);
        let sleep =
            if polled == members { sleep_for_age(now - self.changed) } else { Duration::ZERO };
        self.rests_until = now + rest_after(wasted, pending).max(sleep);
        self.all_had_ended = pending == 0;
        if self.ring.is_empty() {
            self.ring.shrink_to(MAX_POLLS);
        }
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Arc<Entry>> + use<> {
        std::mem::take(&mut self.ring).into_iter()
    }
}
