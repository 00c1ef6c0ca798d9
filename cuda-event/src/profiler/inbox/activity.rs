//! Lets the profiler's threads go idle while nothing is pending, and wakes them when something is.
//!
//! A launching thread first leaves its work in the inbox, and then reads `awake`, without the lock.
//! Only if that is false does it call `wake`. The collector first clears `awake`, and then looks for
//! work once more. So no wake-up is lost: either the launching thread sees the cleared flag, or the
//! collector sees the work.
//!
//! Wake-ups are also counted, so that each thread can tell whether there has been one since it last
//! looked, even if the collector has gone idle again meanwhile.

use crate::os::lock::unpoisoned;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

#[derive(Default)]
pub struct Activity {
    /// This is changed only under the lock.
    awake: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    wakes: u64,
    /// The count of wake-ups after which the collector last renewed the clocks.
    renewed_after: u64,
    closed: bool,
}

impl State {
    fn goes_on(&self, cancelled: &AtomicBool) -> bool {
        !self.closed && !cancelled.load(Ordering::Relaxed)
    }
}

impl Activity {
    fn lock(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.lock())
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    #[inline]
    pub fn is_awake(&self) -> bool {
        self.awake.load(Ordering::SeqCst)
    }

    /// Asks the collector for a round now.
    pub fn wake(&self) {
        self.change(|state| {
            self.awake.store(true, Ordering::SeqCst);
            state.wakes += 1;
        });
    }

    pub fn wakes(&self) -> u64 {
        self.lock().wakes
    }

    pub fn note_renewal(&self, wakes: u64) {
        if self.lock().renewed_after != wakes {
            self.change(|state| state.renewed_after = wakes);
        }
    }

    /// Waits for a collector that has just been woken to renew the clocks.
    pub fn wait_for_renewal(&self, limit: Duration) {
        let state = self.lock();
        let wakes = state.wakes;
        drop(self.changed.wait_timeout_while(state, limit, |state| {
            state.renewed_after < wakes && !state.closed
        }));
    }

    pub fn go_idle_unless(&self, has_work: impl FnOnce() -> bool) {
        let state = self.lock();
        self.awake.store(false, Ordering::SeqCst);
        drop(state);
        if has_work() {
            self.wake();
        }
    }

    /// Blocks while the profiler is idle and the count of wake-ups is still `wakes`. Returns false
    /// once the profiler is dropped or `cancelled` is set.
    pub fn wait_until_awake(&self, wakes: u64, cancelled: &AtomicBool) -> bool {
        let is_idle = |state: &mut State| {
            state.goes_on(cancelled) && !self.is_awake() && state.wakes == wakes
        };
        unpoisoned(self.changed.wait_while(self.lock(), is_idle)).goes_on(cancelled)
    }

    /// Returns false once the profiler is dropped or `cancelled` is set.
    pub fn goes_on(&self, cancelled: &AtomicBool) -> bool {
        self.lock().goes_on(cancelled)
    }

    /// Sleeps for `period`. If a count of wake-ups is given, a later wake-up ends the sleep.
    pub fn sleep(&self, period: Duration, wakes: Option<u64>, cancelled: &AtomicBool) {
        drop(self.changed.wait_timeout_while(self.lock(), period, |state| {
            let was_woken = wakes.is_some_and(|wakes| wakes != state.wakes);
            state.goes_on(cancelled) && !was_woken
        }));
    }

    /// Ends the waits and sleeps that were given this flag.
    pub fn cancel(&self, cancelled: &AtomicBool) {
        self.change(|_| cancelled.store(true, Ordering::Relaxed));
    }

    /// Ends every wait and sleep, for good.
    pub fn close(&self) {
        self.change(|state| state.closed = true);
    }
}
