//! Polls on behalf of futures, callbacks and parked threads.
//!
//! It works in rounds. A round does a bounded amount of work, and makes no call that can block.

use super::rotation::Rotation;
use super::sync::{Condvar, Mutex};
use super::table::{Slot, Table, Turn};
use crate::os::clock::Clock;
use crate::os::lock::unpoisoned;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use super::entry::Entry;

#[cfg(all(test, loom))]
mod loom_tests;
#[cfg(all(test, not(loom)))]
mod tests;

#[derive(Default)]
pub struct Reactor {
    table: Mutex<Table>,
    changed: Condvar,
    /// A copy of the rotation's `finished_backlog`, which other threads can read.
    rotation_backlog: AtomicUsize,
}

/// A task's claim on its entry, which it must give to [`Reactor::cancel`].
pub struct Registration {
    slot: Slot,
    entry: Arc<Entry>,
    /// How many finished entries the reactor had yet to retire, ahead of this one.
    pub finished_ahead: usize,
}

impl Reactor {
    pub fn register(&self, entry: Entry, now: Instant) -> Registration {
        let entry = Arc::new(entry);
        let (slot, in_queue) = self.change(|table| {
            let slot = table.insert(entry.clone(), now);
            (slot, table.finished_backlog(slot))
        });
        let in_rotation =
            if entry.stream.is_none() { self.rotation_backlog.load(Relaxed) } else { 0 };
        Registration { slot, entry, finished_ahead: in_queue + in_rotation }
    }

    pub fn cancel(&self, registration: Registration, now: Instant) {
        self.change(|table| table.remove(registration.slot, now));
        registration.entry.cancel();
    }

    /// Changes the table, and wakes the reactor's thread if it would now sleep too long.
    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = unpoisoned(self.table.lock());
        let before = table.next_due();
        let output = change(&mut table);
        let sooner = table.next_due().is_some_and(|due| before.is_none_or(|before| due < before));
        let wake = (sooner || !table.demoted.is_empty()) && std::mem::take(&mut table.asleep);
        drop(table);
        if wake {
            self.changed.notify_one();
        }
        output
    }
}

/// The reactor as its own thread sees it.
pub struct Poller<'a, C> {
    reactor: &'a Reactor,
    clock: C,
    rotation: Rotation,
}

impl<'a, C: Clock> Poller<'a, C> {
    pub fn new(reactor: &'a Reactor, clock: C) -> Self {
        Self { reactor, rotation: Rotation::new(clock.now()), clock }
    }

    fn next_due(&self, table: &Table) -> Option<Instant> {
        let joining = (!table.demoted.is_empty()).then(|| self.clock.now());
        [table.next_due(), self.rotation.next_due(), joining].into_iter().flatten().min()
    }

    pub fn sleep_until_due(&self) {
        let mut table = unpoisoned(self.reactor.table.lock());
        loop {
            let due = self.next_due(&table);
            let now = self.clock.now();
            table.asleep = due.is_none_or(|due| due > now);
            table = match due {
                _ if !table.asleep => return,
                Some(due) => {
                    // Noting a wake-up can read a file, so the table is not held meanwhile.
                    drop(self.reactor.changed.wait_timeout(table, due - now));
                    self.clock.note_wake_up(due);
                    unpoisoned(self.reactor.table.lock())
                }
                None => unpoisoned(self.reactor.changed.wait(table)),
            };
        }
    }

    /// Gives a turn to the queues that are due, and then to the rotation if it has rested.
    pub fn run_round(&mut self) {
        let now = self.clock.now();
        let mut table = unpoisoned(self.reactor.table.lock());
        let mut turns = table.begin_round(now);
        let demoted = std::mem::take(&mut table.demoted);
        drop(table);
        self.rotation.join(demoted, now);
        if !turns.is_empty() {
            turns.iter_mut().for_each(|turn| self.take_turn(turn));
            unpoisoned(self.reactor.table.lock()).end_round(&turns, self.clock.now());
        }
        if self.rotation.next_due().is_some_and(|due| due <= now) {
            self.rotation.poll_some(&self.clock);
            self.reactor.rotation_backlog.store(self.rotation.finished_backlog(), Relaxed);
        }
    }

    fn take_turn(&self, turn: &mut Turn) {
        let mut pending = None;
        let mut certainly_later = u64::MAX;
        for (order, entry) in &turn.entries {
            if pending == Some(order.ticket) || order.ticket >= certainly_later {
                continue;
            }
            match entry.poll(turn.attention, &self.clock) {
                None => turn.retired.push(*order),
                Some(sleep) => {
                    let due = self.clock.now() + sleep;
                    turn.next = Some(turn.next.map_or(due, |next| next.min(due)));
                    pending = Some(order.ticket);
                    certainly_later = certainly_later.min(entry.tickets.end);
                }
            }
        }
    }

    /// Stops polling for everyone who waits now, because the process is exiting.
    pub fn abandon_all(&mut self) {
        let scheduled = unpoisoned(self.reactor.table.lock()).take_all();
        scheduled.chain(self.rotation.take_all()).for_each(|entry| entry.abandon());
    }
}
