//! Wakes at a set time, for gates and async deadlines. Its thread never calls a driver, so a
//! driver that is stuck behind a gate cannot keep that gate shut.

use super::threads::{LazyThread, shielded};
use crate::error::Result;
use crate::fork;
use crate::lock::unpoisoned;
use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};
use std::task::Waker;
use std::time::Instant;

struct Alarms {
    set: BTreeMap<(Instant, u64), Waker>,
    serial: u64,
    /// When the thread will next look. Cancelling leaves this alone, which saves a wake-up each.
    looks_at: Option<Instant>,
}

static ALARMS: Mutex<Alarms> =
    Mutex::new(Alarms { set: BTreeMap::new(), serial: 0, looks_at: None });
static SOONER: Condvar = Condvar::new();

/// Cancelled on drop.
#[derive(Debug)]
pub(crate) struct Alarm {
    key: (Instant, u64),
    waker: Waker,
}

impl Alarm {
    pub fn set(at: Instant, waker: &Waker) -> Result<Self> {
        static THREAD: LazyThread = LazyThread::new("cuda-event-time", run);
        THREAD.start()?;
        let (theirs, ours) = (waker.clone(), waker.clone());
        let mut alarms = unpoisoned(ALARMS.lock());
        alarms.serial += 1;
        let key = (at, alarms.serial);
        alarms.set.insert(key, theirs);
        if alarms.looks_at.is_none_or(|planned| at < planned) {
            alarms.looks_at = Some(at);
            SOONER.notify_one();
        }
        Ok(Self { key, waker: ours })
    }

    pub fn will_wake(&self, waker: &Waker) -> bool {
        self.waker.will_wake(waker)
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if !fork::in_child() {
            // Bound to a name, so that it is dropped after the lock is.
            let _waker = unpoisoned(ALARMS.lock()).set.remove(&self.key);
        }
    }
}

fn run() {
    let mut alarms = unpoisoned(ALARMS.lock());
    loop {
        let now = Instant::now();
        if let Some(due) = alarms.set.first_entry().filter(|first| first.key().0 <= now) {
            let waker = due.remove();
            drop(alarms);
            shielded(|| waker.wake());
            alarms = unpoisoned(ALARMS.lock());
            continue;
        }
        let first = alarms.set.first_key_value().map(|(key, _)| key.0);
        alarms.looks_at = first.into_iter().chain(alarms.looks_at.filter(|at| *at > now)).min();
        alarms = match alarms.looks_at {
            Some(at) => unpoisoned(SOONER.wait_timeout(alarms, at - now)).0,
            None => unpoisoned(SOONER.wait(alarms)),
        };
    }
}
