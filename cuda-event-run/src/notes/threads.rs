//! The wrapped call that each thread is in.

use super::shards::lock;
use crate::target::Target;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

static THREADS: Mutex<Vec<Weak<ThreadNote>>> = Mutex::new(Vec::new());

pub struct ThreadNote {
    /// The number that `top` and debuggers show.
    pub id: u32,
    call: Mutex<Option<CallNote>>,
}

struct CallNote {
    name: &'static str,
    target: Target,
    sighting: Option<Sighting>,
}

/// The watchdog's first sight of a wait. It alone reads the clock, so that calls need not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sighting {
    pub at: Duration,
    serial: u64,
}

impl Sighting {
    pub fn new(at: Duration) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { at, serial: SERIAL.fetch_add(1, Relaxed) }
    }
}

/// A thread that is in a call, or has been polling an event.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub thread: u32,
    pub call: &'static str,
    pub target: Target,
    pub sighting: Sighting,
    /// False for a poller that has not asked again since the last look.
    pub is_active: bool,
}

impl ThreadNote {
    pub fn for_this_thread() -> Arc<Self> {
        let id = rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs();
        let note = Arc::new(Self { id, call: Mutex::default() });
        lock(&THREADS).push(Arc::downgrade(&note));
        note
    }

    pub fn enter(&self, name: &'static str, target: Target) {
        *lock(&self.call) = Some(CallNote { name, target, sighting: None });
    }

    pub fn leave(&self) {
        *lock(&self.call) = None;
    }
}

/// Returns the threads that are in a call, and forgets those that have ended.
pub fn in_calls(now: Duration) -> Vec<Waiter> {
    let mut waiters = Vec::new();
    lock(&THREADS).retain(|note| {
        let Some(note) = note.upgrade() else { return false };
        if let Some(CallNote { name, target, sighting }) = &mut *lock(&note.call) {
            let sighting = *sighting.get_or_insert_with(|| Sighting::new(now));
            let (thread, call, target) = (note.id, *name, *target);
            waiters.push(Waiter { thread, call, target, sighting, is_active: true });
        }
        true
    });
    waiters
}
