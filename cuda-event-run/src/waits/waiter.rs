//! One thread's waits: which of them are worth taking from the driver, and how long they last.

use super::cancellation::Uncancellable;
use super::hand_over::Listed;
use super::totals::Stopwatch;
use crate::driver::{self, Declined};
use crate::target::Target;
use cuda_event::StepWaiter;
use std::time::Duration;

/// A shorter wait would be spun through anyway, and our calls would only lengthen it.
const SHORT_WAIT: Duration = Duration::from_micros(200);
/// Kinds of step share this many accounts.
const ACCOUNTS: usize = 256;
const FIRST_CREDIT: u8 = 4;
/// A hand-over delays another thread, so this many waits then go straight to the driver.
const WAITS_AFTER_A_HAND_OVER: u32 = 200;
/// An odd number with well mixed bits, for hashing.
const MIXER: u64 = 0x517c_c1b7_2722_0a95;

pub struct ThreadWaiter {
    waiter: StepWaiter,
    /// A hash of what this thread has launched since its last wait, which names the kind of step.
    key: u64,
    /// A long wait earns credit, and a short one spends it. With none, a wait is left to the driver.
    /// Each kind of step has its own, since one long wait is often followed by many short ones.
    credit: [u8; ACCOUNTS],
    waits_to_skip: u32,
    /// The wait that is under way, which lasts until the driver's own call has returned.
    stopwatch: Option<Stopwatch>,
    /// That wait's place in the list that other threads look at, if we polled for it.
    listed: Option<Listed>,
}

impl ThreadWaiter {
    pub fn new() -> Self {
        let credit = [FIRST_CREDIT; ACCOUNTS];
        Self {
            waiter: StepWaiter::new(),
            key: 0,
            credit,
            waits_to_skip: 0,
            stopwatch: None,
            listed: None,
        }
    }

    pub fn note_launch(&mut self, handle: usize) {
        self.key = (self.key.rotate_left(5) ^ handle as u64).wrapping_mul(MIXER);
    }

    fn credit(&mut self) -> &mut u8 {
        &mut self.credit[(self.key >> 56) as usize % ACCOUNTS]
    }

    /// Starts a wait, and returns whether we should take it.
    pub fn begin(&mut self) -> bool {
        self.stopwatch = Some(Stopwatch::start());
        let is_skipped = self.waits_to_skip > 0;
        self.waits_to_skip -= u32::from(is_skipped);
        !is_skipped && *self.credit() > 0 && !driver::has_wait_flag()
    }

    /// Polls until the work has finished, the driver gives an error, or the wait is handed over.
    pub fn poll(
        &mut self,
        target: Target,
        mut is_finished: impl FnMut() -> Result<bool, Declined>,
    ) {
        let _uncancellable = Uncancellable::new();
        let listed = &*self.listed.insert(Listed::new(target));
        let ask = || if listed.must_leave() { Err(Declined) } else { is_finished() };
        // Whatever ended our wait, the driver's own call gives the program its answer.
        let _ = driver::relaxed(|| self.waiter.wait_until(self.key, ask));
        listed.leave();
        if listed.must_leave() {
            self.waits_to_skip = WAITS_AFTER_A_HAND_OVER;
        }
    }

    /// Ends the wait, if this call was one.
    pub fn end(&mut self) {
        self.listed = None;
        if let Some(stopwatch) = self.stopwatch.take() {
            self.learn(stopwatch.stop());
        }
    }

    fn learn(&mut self, waited: Duration) {
        let earned = u8::try_from(waited.as_nanos() / SHORT_WAIT.as_nanos()).unwrap_or(u8::MAX);
        let credit = self.credit();
        *credit = credit.saturating_sub(1).saturating_add(earned);
        self.key = 0;
    }
}

#[test]
fn short_waits_go_to_the_driver_and_a_long_one_among_them_does_not() {
    let mut waiter = ThreadWaiter::new();
    let mut is_ours = |kernel, micros| {
        waiter.note_launch(kernel);
        let had_credit = *waiter.credit() > 0;
        waiter.learn(Duration::from_micros(micros));
        had_credit
    };
    for step in 0..20 {
        assert!(is_ours(0x1000, 3000));
        let short_ones = (0..50).filter(|_| is_ours(0x2000, 5)).count();
        assert_eq!(short_ones, if step == 0 { FIRST_CREDIT.into() } else { 0 });
    }
    assert_eq!([is_ours(0x2000, 1000), is_ours(0x2000, 1000)], [false, true]);
}
