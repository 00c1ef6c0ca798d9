//! Sends a waiting thread on to the driver, before another thread changes what it waits for.
//!
//! The driver's wait is for the work that was queued when it began. Ours asks about the stream,
//! event or context as it is now, so it would follow later work, meet a capture, or use a handle
//! that has been destroyed. So a call that would do any of that first *hands over* each wait that it
//! concerns. It sets the wait's flag, sleeps until the waiter has left for the driver, and allows a
//! moment for it to get there. A waiter that is slower still makes its call second, which could
//! happen to it without us too.

use super::cancellation::Uncancellable;
use crate::notes::lock;
use crate::target::Target;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CHECK_EVERY: Duration = Duration::from_micros(50);
const TIME_TO_ENTER_THE_DRIVER: Duration = Duration::from_micros(200);
/// A waiter sleeps for 10 ms at most. One that takes this long is blocked in the driver already.
const MAX_PATIENCE: Duration = Duration::from_millis(50);

static WAITS: Mutex<Vec<Arc<Wait>>> = Mutex::new(Vec::new());
/// The length of `WAITS`, so that a launch takes no lock while nobody waits.
static COUNT: AtomicUsize = AtomicUsize::new(0);

struct Wait {
    target: Target,
    must_leave: AtomicBool,
    has_left: AtomicBool,
}

/// Lists one of our waits until it is dropped.
pub struct Listed(Arc<Wait>);

impl Listed {
    pub fn new(target: Target) -> Self {
        let wait = Arc::new(Wait { target, must_leave: false.into(), has_left: false.into() });
        lock(&WAITS).push(wait.clone());
        COUNT.fetch_add(1, SeqCst);
        Self(wait)
    }

    pub fn must_leave(&self) -> bool {
        self.0.must_leave.load(SeqCst)
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&WAITS).retain(|wait| !Arc::ptr_eq(wait, &self.0));
        COUNT.fetch_sub(1, SeqCst);
        self.0.has_left.store(true, SeqCst);
    }
}

/// Hands over the waits whose target `is_concerned`.
#[inline]
pub fn hand_over(mut is_concerned: impl FnMut(Target) -> bool) {
    if COUNT.load(SeqCst) == 0 {
        return;
    }
    let mut waits = lock(&WAITS).clone();
    // Patience is spent only once on a waiter that is blocked.
    waits.retain(|wait| is_concerned(wait.target) && !wait.must_leave.swap(true, SeqCst));
    if waits.is_empty() {
        return;
    }
    let _uncancellable = Uncancellable::new();
    let deadline = Instant::now() + MAX_PATIENCE;
    while waits.iter().any(|wait| !wait.has_left.load(SeqCst)) && Instant::now() < deadline {
        std::thread::sleep(CHECK_EVERY);
    }
    std::thread::sleep(TIME_TO_ENTER_THE_DRIVER);
}
