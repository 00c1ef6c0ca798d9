//! Remembers how long recent steps took. A step is the work up to a point that is waited for.

use super::forecast::{Forecast, Lengths};
use crate::os::lock::unpoisoned;
use hashlink::LruCache;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::num::NonZeroU64;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A stream remembers this many keys: the ones that were used last.
const MAX_KEYS: usize = 1024;
/// A key with fewer samples says less than a steady stream does.
const TRUSTED_SAMPLES: usize = 3;
/// A step this long keeps the GPU busy while a caller is slow to wake from the step before it.
const COVERS_A_WAKE_UP: Duration = Duration::from_micros(300);
/// An end is taken to be at most this long after the last poll that found the work pending.
/// Otherwise a late wake-up would lengthen the forecast, and so make the next one later still.
const MAX_GUESS: Duration = Duration::from_micros(75);

/// The kind of a step, as its caller names it. Two kinds with one hash only share a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(NonZeroU64);

impl Key {
    pub(crate) fn of(kind: &impl Hash) -> Self {
        Self(NonZeroU64::MIN | BuildHasherDefault::<DefaultHasher>::new().hash_one(kind))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub key: Option<Key>,
    /// `None` for a reusable event, whose records are not seen.
    pub ticket: Option<u64>,
    /// When its end was queued if that is known, or else when the wait began.
    pub queued: Instant,
}

/// How a step was seen to end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    /// When it was last seen pending.
    pub pending: Instant,
    pub seen: Instant,
    /// Whether a whole sleep on a crowded host lay between the two.
    pub is_vague: bool,
}

/// What the history says of a pending step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlook {
    pub start: Instant,
    pub forecast: Forecast,
    /// Whether the caller has lately been queuing real work before it waits for earlier work.
    pub queues_ahead: bool,
}

/// It allocates nothing until it has learned something.
#[derive(Debug, Default)]
pub struct StepHistory(Mutex<Option<Box<Learned>>>);

#[derive(Debug)]
struct Learned {
    /// The lengths of the latest steps, whatever their keys.
    all: Lengths,
    by_key: LruCache<Key, Lengths>,
    last_ticket: Option<u64>,
    last_end: Instant,
    last_was_ignored: bool,
    queues_ahead: bool,
}

impl Outlook {
    pub fn unknown(start: Instant) -> Self {
        Self { start, forecast: Forecast::UNKNOWN, queues_ahead: false }
    }
}

impl StepHistory {
    pub(crate) fn outlook(&self, step: Step) -> Outlook {
        let guard = unpoisoned(self.0.lock());
        let Some(learned) = guard.as_deref() else { return Outlook::unknown(step.queued) };
        let Learned { all, queues_ahead, .. } = *learned;
        let start = learned.start(step);
        let keyed = step.key.and_then(|key| learned.by_key.peek(&key)).copied();
        drop(guard);
        let forecast = match keyed {
            Some(keyed) if keyed.count() >= TRUSTED_SAMPLES => keyed.forecast(),
            Some(keyed) => match all.forecast() {
                all if all.is_steady() => all,
                all => keyed.forecast().as_watchful_as(&all),
            },
            None => all.forecast(),
        };
        Outlook { start, forecast, queues_ahead }
    }

    pub(crate) fn learn(&self, step: Step, End { pending, seen, is_vague }: End) {
        let mut guard = unpoisoned(self.0.lock());
        let learned = guard.get_or_insert_with(|| {
            Box::new(Learned {
                all: Lengths::default(),
                by_key: LruCache::new(MAX_KEYS),
                last_ticket: None,
                last_end: step.queued,
                last_was_ignored: false,
                queues_ahead: false,
            })
        });
        let another_waiter_was_first = match step.ticket {
            Some(_) => learned.last_ticket >= step.ticket,
            None => learned.last_end > step.queued,
        };
        if another_waiter_was_first {
            return;
        }
        // One vague end is most likely a late wake-up. A second means that steps have got shorter.
        learned.last_was_ignored = is_vague && !learned.last_was_ignored;
        if learned.last_was_ignored {
            return;
        }
        let end = pending + ((seen - pending) / 2).min(MAX_GUESS);
        let length = end - learned.start(step);
        learned.queues_ahead = step.queued < learned.last_end && length >= COVERS_A_WAKE_UP;
        learned.last_ticket = step.ticket;
        learned.last_end = end;
        learned.all.push(length);
        if let Some(key) = step.key {
            let mut lengths = learned.by_key.peek(&key).copied().unwrap_or_default();
            lengths.push(length);
            learned.by_key.insert(key, lengths);
        }
    }
}

impl Learned {
    /// A step starts when it is queued, or when the one ahead of it ends.
    fn start(&self, step: Step) -> Instant {
        step.queued.max(self.last_end)
    }
}

#[test]
fn keys_take_bounded_memory_and_one_in_use_is_never_forgotten() {
    let history = StepHistory::default();
    let queued = Instant::now();
    for ticket in 0..20 * MAX_KEYS as u64 {
        let key = Key::of(&if ticket % 1000 == 0 { 0 } else { ticket });
        history.learn(
            Step { key: Some(key), ticket: Some(ticket), queued },
            End { pending: queued, seen: queued, is_vague: false },
        );
    }
    let learned = history.0.into_inner().unwrap().unwrap();
    assert_eq!(learned.by_key.len(), MAX_KEYS);
    assert_eq!(learned.by_key.peek(&Key::of(&0u64)).unwrap().count(), 16);
}
