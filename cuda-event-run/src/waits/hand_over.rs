//! Sends a waiting thread on to the driver, before another thread changes what it waits for.
//!
//! The driver's wait is for the work that was queued when it began. Ours asks about the stream,
//! event or context as it is now, so it would follow later work, meet a capture, or use a handle
//! that has been destroyed. So a call that would do any of that first *hands over* each wait that it
//! concerns. It asks the waiter to leave, sleeps until it has left for the driver, and allows a
//! moment for it to get there. A waiter that is slower still makes its call second, which could
//! happen to it without us too.

use super::cancellation::Uncancellable;
use crate::notes::lock;
use crate::target::Target;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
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
    /// When another thread first asked the waiter to leave.
    asked_at: OnceLock<Instant>,
    /// When the waiter stopped polling, and went on to the driver's own call.
    left_at: OnceLock<Instant>,
    has_returned: AtomicBool,
}

impl Wait {
    fn has_reached_the_driver(&self) -> bool {
        let is_older =
            |time: &OnceLock<Instant>, age| time.get().is_some_and(|it| it.elapsed() >= age);
        self.has_returned.load(SeqCst)
            || is_older(&self.left_at, TIME_TO_ENTER_THE_DRIVER)
            || is_older(&self.asked_at, MAX_PATIENCE)
    }
}

/// Lists one of our waits. It is dropped once the driver's own call has returned.
pub struct Listed(Arc<Wait>);

impl Listed {
    pub fn new(target: Target) -> Self {
        let (asked_at, left_at, has_returned) = Default::default();
        let wait = Arc::new(Wait { target, asked_at, left_at, has_returned });
        lock(&WAITS).push(wait.clone());
        COUNT.fetch_add(1, SeqCst);
        Self(wait)
    }

    pub fn must_leave(&self) -> bool {
        self.0.asked_at.get().is_some()
    }

    pub fn leave(&self) {
        self.0.left_at.get_or_init(Instant::now);
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&WAITS).retain(|wait| !Arc::ptr_eq(wait, &self.0));
        COUNT.fetch_sub(1, SeqCst);
        self.0.has_returned.store(true, SeqCst);
    }
}

/// Hands over the waits whose target `is_concerned`.
#[inline]
pub fn hand_over(mut is_concerned: impl FnMut(Target) -> bool) {
    if COUNT.load(SeqCst) == 0 {
        return;
    }
    let mut waits = lock(&WAITS).clone();
    // A wait that another thread is handing over stays in, since this call must come after it too.
    waits.retain(|wait| !wait.has_reached_the_driver() && is_concerned(wait.target));
    if waits.is_empty() {
        return;
    }
    let _uncancellable = Uncancellable::new();
    for wait in &waits {
        wait.asked_at.get_or_init(Instant::now);
    }
    while !waits.iter().all(|wait| wait.has_reached_the_driver()) {
        std::thread::sleep(CHECK_EVERY);
    }
}

#[test]
fn a_second_caller_waits_for_a_waiter_that_the_first_has_asked_to_leave() {
    let target = Target::Event(1);
    let listed = Listed::new(target);
    std::thread::scope(|scope| {
        scope.spawn(|| hand_over(|it| it == target));
        while !listed.must_leave() {
            std::thread::yield_now();
        }
        // This waiter never leaves, so each caller returns only when the patience has run out.
        hand_over(|it| it == target);
        assert!(listed.0.asked_at.get().unwrap().elapsed() >= MAX_PATIENCE);
    });
}
