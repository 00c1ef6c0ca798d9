//! Who waits on which stream, and when each is next polled.
//!
//! Each stream has a queue of entries, and the schedule holds each queue's next time. A round takes
//! the queues that are due off the schedule, polls them without the table's lock, and puts them back.

use super::entry::{Attention, Entry};
use super::queue::{BATCH, Order, Queue};
use crate::wait::pacing::{WaitPolicy, WaitedBy, spacing};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Queues that are due this soon are polled along with one that is due now, to share a wake-up.
const EARLY: Duration = Duration::from_micros(50);
/// The most turns in a round.
const ROUND: usize = 16;
/// With more streams than this being awaited, none is spun for or handed over.
const MAX_ATTENDED_STREAMS: usize = 8;
/// A source with no stream, called a *single*, has a queue to itself. Past this many singles, the
/// oldest joins the rotation.
const MAX_SINGLES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum QueueKey {
    /// A source that ends in no known order, by its serial number. These sort first.
    Single(u64),
    /// A stream has a queue for each sort of waiter, so a patient one never delays an urgent one.
    Stream { address: usize, policy: u8, waited_by: WaitedBy },
}

impl QueueKey {
    fn wants_attention(self) -> bool {
        matches!(self, Self::Stream { policy, .. } if policy == WaitPolicy::Adaptive as u8)
    }
}

/// Where an entry is in the table.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    queue: QueueKey,
    order: Order,
}

/// One queue's part of a round. It is filled in outside the table's lock.
pub struct Turn {
    queue: QueueKey,
    pub attention: Attention,
    pub entries: Vec<(Order, Arc<Entry>)>,
    pub retired: Vec<Order>,
    /// When to poll again, if an entry was pending.
    pub next: Option<Instant>,
}

#[derive(Default)]
pub struct Table {
    queues: BTreeMap<QueueKey, Queue>,
    schedule: BTreeSet<(Instant, QueueKey)>,
    serial: u64,
    /// How many queues are singles, and how many are streams with the adaptive policy.
    singles: usize,
    wanting_attention: usize,
    /// The singles that the reactor's thread has yet to move to the rotation.
    pub demoted: Vec<Arc<Entry>>,
    /// Whether the reactor's thread must be woken to see a change.
    pub asleep: bool,
}

impl Table {
    pub fn insert(&mut self, entry: Arc<Entry>, now: Instant) -> Slot {
        self.serial += 1;
        let key = entry.stream.map_or(QueueKey::Single(self.serial), |address| QueueKey::Stream {
            address,
            policy: entry.policy as u8,
            waited_by: entry.waited_by,
        });
        let order = Order { ticket: entry.tickets.start, serial: self.serial };
        let queue = self.queues.entry(key).or_insert_with(|| {
            self.singles += usize::from(entry.stream.is_none());
            self.wanting_attention += usize::from(key.wants_attention());
            Queue::default()
        });
        queue.entries.insert(order, entry);
        if queue.is_polled(order) {
            self.poll_by(key, now);
        }
        if self.singles > MAX_SINGLES {
            let oldest = self.queues.keys().next().copied().and_then(|key| self.remove_queue(key));
            self.demoted.extend(oldest.into_iter().flat_map(|queue| queue.entries.into_values()));
        }
        Slot { queue: key, order }
    }

    pub fn remove(&mut self, slot: Slot, now: Instant) {
        let Some(queue) = self.queues.get_mut(&slot.queue) else { return };
        let was_polled = queue.is_polled(slot.order);
        queue.entries.remove(&slot.order);
        if queue.entries.is_empty() {
            self.remove_queue(slot.queue);
        } else if was_polled {
            self.poll_by(slot.queue, now);
        }
    }

    fn remove_queue(&mut self, key: QueueKey) -> Option<Queue> {
        let queue = self.queues.remove(&key)?;
        queue.due.map(|due| self.schedule.remove(&(due, key)));
        self.singles -= usize::from(matches!(key, QueueKey::Single(_)));
        self.wanting_attention -= usize::from(key.wants_attention());
        Some(queue)
    }

    /// Makes sure that the queue is polled at `due` or sooner.
    fn poll_by(&mut self, key: QueueKey, due: Instant) {
        let Some(queue) = self.queues.get_mut(&key) else { return };
        if queue.due.is_none_or(|scheduled| due < scheduled) {
            queue.due.replace(due).map(|scheduled| self.schedule.remove(&(scheduled, key)));
            self.schedule.insert((due, key));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.schedule.first().map(|(due, _)| *due)
    }

    /// Returns the length of the slot's queue if its work is finishing faster than it is retired.
    pub fn finished_backlog(&self, slot: Slot) -> usize {
        let behind = self.queues.get(&slot.queue).filter(|queue| queue.retired_in_a_row >= BATCH);
        behind.map_or(0, |queue| queue.entries.len())
    }

    pub fn begin_round(&mut self, now: Instant) -> Vec<Turn> {
        let mut turns = Vec::new();
        let queues = self.queues.len();
        while turns.len() < ROUND && self.next_due().is_some_and(|due| due <= now + EARLY) {
            let Some((_, key)) = self.schedule.pop_first() else { break };
            let Some(queue) = self.queues.get_mut(&key) else { continue };
            queue.due = None;
            let entries = queue.next_turn();
            let busy = queue.has_backlog() || self.wanting_attention > MAX_ATTENDED_STREAMS;
            let attention = match entries.first().map(|(_, entry)| entry.policy) {
                Some(WaitPolicy::Spin) => Attention::Full,
                Some(WaitPolicy::Adaptive) if !busy => Attention::Full,
                policy => Attention::Spaced(spacing(policy.unwrap_or_default(), queues)),
            };
            turns.push(Turn { queue: key, attention, entries, retired: Vec::new(), next: None });
        }
        turns
    }

    pub fn end_round(&mut self, turns: &[Turn], now: Instant) {
        for turn in turns {
            let Some(queue) = self.queues.get_mut(&turn.queue) else { continue };
            turn.retired.iter().for_each(|order| drop(queue.entries.remove(order)));
            queue.retired_in_a_row = if turn.next.is_some() { 0 } else { turn.retired.len() };
            // An ending can make another marker the oldest, which this turn did not reach.
            let was_reached = |order: &Order| turn.entries.iter().any(|(seen, _)| seen == order);
            let all_reached =
                turn.retired.is_empty() || queue.oldest().all(|(order, _)| was_reached(order));
            if queue.entries.is_empty() {
                self.remove_queue(turn.queue);
            } else {
                self.poll_by(turn.queue, turn.next.filter(|_| all_reached).unwrap_or(now));
            }
        }
    }

    /// Empties the table.
    pub fn take_all(&mut self) -> impl Iterator<Item = Arc<Entry>> + use<> {
        let old = std::mem::replace(self, Self { serial: self.serial, ..Self::default() });
        old.queues.into_values().flat_map(|queue| queue.entries.into_values()).chain(old.demoted)
    }
}
