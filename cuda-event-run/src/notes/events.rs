//! The program's events: how each waits, where it was recorded, and who is polling it.

use super::shards::Shards;
use super::threads::{Sighting, Waiter};
use crate::target::{StreamId, Target};
use hashlink::{LinkedHashMap, LruCache};
use std::sync::LazyLock;
use std::time::Duration;

pub const POLL_CALL: &str = "cuEventQuery";
/// Events that die with their context are never destroyed one by one, so each shard has a limit.
const MAX_EVENTS_PER_SHARD: usize = 65_536;

static EVENTS: LazyLock<Shards<Events>> = LazyLock::new(Shards::default);

struct Events {
    known: LruCache<usize, EventNote>,
    /// The events whose latest record has been polled, and never found finished.
    polled: LinkedHashMap<usize, Polling>,
}

impl Default for Events {
    fn default() -> Self {
        Self { known: LruCache::new(MAX_EVENTS_PER_SHARD), polled: LinkedHashMap::new() }
    }
}

#[derive(Clone, Copy, Default)]
pub struct EventNote {
    pub has_wait_flag: bool,
    /// The stream of its latest record. `None` if a graph or another process records it.
    pub stream: Option<StreamId>,
}

/// A thread that asks about an event.
#[derive(Clone, Copy)]
pub struct Poller {
    pub thread: u32,
    /// How many kernels and graphs the thread has launched so far.
    pub launches: u64,
}

struct Polling {
    poller: Poller,
    sighting: Option<Sighting>,
    was_asked_again: bool,
}

pub fn note_of(event: usize) -> EventNote {
    EVENTS.lock(event).known.peek(&event).copied().unwrap_or_default()
}

pub fn note_created(event: usize, has_wait_flag: bool) {
    let mut events = EVENTS.lock(event);
    events.polled.remove(&event);
    events.known.insert(event, EventNote { has_wait_flag, stream: None });
}

pub fn note_recorded(event: usize, stream: Option<StreamId>) {
    let mut events = EVENTS.lock(event);
    events.polled.remove(&event);
    if let Some(note) = events.known.get_mut(&event) {
        note.stream = stream;
    }
}

pub fn note_destroyed(event: usize) {
    let mut events = EVENTS.lock(event);
    events.polled.remove(&event);
    events.known.remove(&event);
}

pub fn note_answer(event: usize, poller: Poller, is_pending: bool) {
    let Events { known, polled } = &mut *EVENTS.lock(event);
    if !is_pending {
        polled.remove(&event);
    } else if let Some(polling) = polled.get_mut(&event) {
        // A graph or a launch's attribute can record the event unseen, so the time starts again.
        if polling.poller.thread == poller.thread && polling.poller.launches != poller.launches {
            polling.sighting = None;
        }
        polling.poller = poller;
        polling.was_asked_again = true;
    // Where we do not see the records, two polls may be about different work.
    } else if known.peek(&event).is_some_and(|note| note.stream.is_some()) {
        polled.insert(event, Polling { poller, sighting: None, was_asked_again: false });
    }
}

/// Returns the last thread to poll each pending event.
pub fn pollers(now: Duration) -> Vec<Waiter> {
    let mut waiters = Vec::new();
    for mut events in EVENTS.each() {
        let Events { known, polled } = &mut *events;
        polled.retain(|event, _| known.contains_key(event));
        waiters.extend(polled.iter_mut().map(|(event, polling)| Waiter {
            thread: polling.poller.thread,
            call: POLL_CALL,
            target: Target::Event(*event),
            sighting: *polling.sighting.get_or_insert_with(|| Sighting::new(now)),
            is_active: std::mem::take(&mut polling.was_asked_again),
        }));
    }
    waiters
}
