//! The reactor's books: who waits on which stream, and when each stream is next polled.

use super::{Job, Notify};
use crate::wait::pacer::Pacer;
use crate::wait::policy::WaitPolicy;
use crate::wait::source::Source;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Groups that are due this soon are polled along with one that is due now, to share a wake-up.
const EARLY: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum GroupKey {
    /// A lane's address, which its entries keep in use.
    StreamHistory(usize),
    /// A source that ends in no known order.
    Alone(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Registration {
    group: GroupKey,
    /// The marker's ticket, then patience and a serial number. A marker's first entry sets its pace.
    order: (u64, u64),
}

pub struct Entry {
    pub source: Arc<dyn Source>,
    pub policy: Option<WaitPolicy>,
    pub pacer: Option<Box<Pacer>>,
    pub notify: Notify,
}

impl Entry {
    fn patience(&self) -> u64 {
        match (self.policy, &self.notify) {
            (Some(WaitPolicy::Spin), _) => 0,
            (Some(WaitPolicy::Sleep), _) => 3,
            (_, Notify::Task(..)) => 1,
            (_, Notify::Callback(..)) => 2,
        }
    }

    fn later_tickets_start(&self) -> u64 {
        self.source.position().map_or(u64::MAX, |(_, position)| position.tickets.end)
    }
}

#[derive(Default)]
struct Group {
    entries: BTreeMap<(u64, u64), Entry>,
    /// Its time in the schedule, or `None` while it is being polled.
    due: Option<Instant>,
}

impl Group {
    /// One entry for each marker that may be the oldest. Threads that mark at once leave doubt.
    fn oldest(&self) -> impl Iterator<Item = ((u64, u64), &Entry)> {
        let (mut from, mut later) = (0, u64::MAX);
        std::iter::from_fn(move || {
            let (order, entry) = self.entries.range((from, 0)..).next()?;
            from = order.0 + 1;
            later = later.min(entry.later_tickets_start());
            (order.0 < later).then_some((*order, entry))
        })
    }
}

#[derive(Default)]
pub struct Table {
    groups: HashMap<GroupKey, Group>,
    schedule: BTreeSet<(Instant, GroupKey)>,
    serial: u64,
    pub asleep: bool,
}

impl Table {
    pub fn insert(&mut self, entry: Entry, now: Instant) -> Registration {
        self.serial += 1;
        let (group, ticket) = match entry.source.position() {
            Some((lane, position)) => {
                (GroupKey::StreamHistory(std::ptr::from_ref(lane).addr()), position.tickets.start)
            }
            None => (GroupKey::Alone(self.serial), 0),
        };
        let registration =
            Registration { group, order: (ticket, entry.patience() << 62 | self.serial) };
        let group = self.groups.entry(group).or_default();
        group.entries.insert(registration.order, entry);
        if group.oldest().any(|(order, _)| order == registration.order) {
            self.poll_by(registration, now);
        }
        registration
    }

    pub fn remove(&mut self, registration: Registration, now: Instant) -> Option<Entry> {
        let group = self.groups.get_mut(&registration.group)?;
        let was_polled = group.oldest().any(|(order, _)| order == registration.order);
        let entry = group.entries.remove(&registration.order)?;
        if group.entries.is_empty() {
            group.due.map(|due| self.schedule.remove(&(due, registration.group)));
            self.groups.remove(&registration.group);
        } else if was_polled || group.due.is_none() {
            self.poll_by(registration, now);
        }
        Some(entry)
    }

    /// The entry, if it is still there, and how many markers its stream has ahead of the newest.
    pub fn get(&mut self, registration: Registration) -> Option<(&mut Entry, usize)> {
        let entries = &mut self.groups.get_mut(&registration.group)?.entries;
        let several = entries.last_key_value()?.0.0 != registration.order.0;
        let waiting = if several { entries.len() } else { 1 };
        Some((entries.get_mut(&registration.order)?, waiting))
    }

    /// Makes sure that the registration's group is polled at `due` or sooner.
    pub fn poll_by(&mut self, registration: Registration, due: Instant) {
        let key = registration.group;
        let Some(group) = self.groups.get_mut(&key) else { return };
        if group.due.is_none_or(|scheduled| due < scheduled) {
            group.due.replace(due).map(|scheduled| self.schedule.remove(&(scheduled, key)));
            self.schedule.insert((due, key));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.schedule.first().map(|(due, _)| *due)
    }

    pub fn take_due(&mut self, now: Instant, jobs: &mut Vec<Job>) {
        while self.next_due().is_some_and(|due| due <= now + EARLY) {
            let Some((_, key)) = self.schedule.pop_first() else { break };
            let Some(group) = self.groups.get_mut(&key) else { continue };
            group.due = None;
            jobs.extend(group.oldest().map(|(order, entry)| Job {
                registration: Registration { group: key, order },
                source: entry.source.clone(),
                policy: entry.policy,
                pacer: entry.pacer.as_deref().copied(),
                outcome: Ok(false),
            }));
        }
    }
}
