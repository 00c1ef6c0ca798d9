//! Gives each captured scope a slot in the replay log. When all are in use, the scope that has
//! been idle for longest loses its slot.
//!
//! Nobody tells us of a replay, so activity is found by reading every slot's count of runs now and
//! then, and comparing it with the last reading.

use std::collections::VecDeque;

pub(crate) const SLOTS: usize = 1 << 16;
pub(crate) const GENERATIONS: u16 = 1 << 14;
/// The counts are read once for this many new scopes, which keeps the cost of each small.
const SITES_PER_SURVEY: usize = 1024;

/// Names one captured scope in the replay log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub slot: u16,
    /// Counts up each time that the slot is given to another scope.
    pub generation: u16,
}

#[derive(Default)]
pub(crate) struct Slots {
    used: Vec<Slot>,
    least_active_first: VecDeque<u16>,
    sites_since_survey: usize,
}

#[derive(Default)]
struct Slot {
    generation: u16,
    capture: u64,
    last_seen_runs: u32,
}

impl Slots {
    /// `runs` reads a slot's count of runs.
    pub fn new_site(&mut self, capture: u64, runs: impl Fn(u16) -> u32) -> Site {
        let has_run = |slot: &u16| runs(*slot) != self.used[usize::from(*slot)].last_seen_runs;
        let next_victim = self.least_active_first.front().filter(|_| self.used.len() == SLOTS);
        if self.sites_since_survey == SITES_PER_SURVEY || next_victim.is_some_and(has_run) {
            self.survey(capture, &runs);
        }
        self.sites_since_survey += 1;
        let (slot, generation) = self.take_slot();
        self.used[usize::from(slot)] = Slot { generation, capture, last_seen_runs: runs(slot) };
        self.least_active_first.push_back(slot);
        Site { slot, generation }
    }

    pub fn is_current(&self, site: Site) -> bool {
        self.used.get(usize::from(site.slot)).is_some_and(|slot| slot.generation == site.generation)
    }

    /// Returns the slot and its next generation.
    fn take_slot(&mut self) -> (u16, u16) {
        if self.used.len() < SLOTS {
            self.used.push(Slot::default());
            return ((self.used.len() - 1) as u16, 0);
        }
        let slot = self.least_active_first.pop_front().expect("every used slot is listed");
        (slot, (self.used[usize::from(slot)].generation + 1) % GENERATIONS)
    }

    /// Moves the slots that have run since the last survey to the back. The slots of `capture` go
    /// behind those, since their graph has had no chance to run yet.
    fn survey(&mut self, capture: u64, runs: impl Fn(u16) -> u32) {
        let mut active = Vec::new();
        let mut being_captured = Vec::new();
        self.least_active_first.retain(|&index| {
            let slot = &mut self.used[usize::from(index)];
            let runs = runs(index);
            let has_run = std::mem::replace(&mut slot.last_seen_runs, runs) != runs;
            match (slot.capture == capture, has_run) {
                (true, _) => being_captured.push(index),
                (false, true) => active.push(index),
                (false, false) => return true,
            }
            false
        });
        self.least_active_first.extend(active.into_iter().chain(being_captured));
        self.sites_since_survey = 0;
    }
}

#[test]
fn a_capture_keeps_its_own_slots_while_all_the_others_run() {
    let mut slots = Slots::default();
    let old: Vec<_> = (0..SLOTS).map(|_| slots.new_site(1, |_| 0)).collect();
    let mut new: Vec<_> = (0..10).map(|_| slots.new_site(2, |_| 0)).collect();
    new.extend((0..3000).map(|_| slots.new_site(2, |slot| u32::from(slot >= 10))));
    assert!(new.iter().all(|site| slots.is_current(*site)));
    assert_eq!(old.iter().filter(|site| !slots.is_current(**site)).count(), new.len());
}
