//! A blocking wait for work that only the caller can ask about.

use super::pacing::{Key, Pacer, StepHistory, poll_in_rounds};
use crate::os::clock::{Clock, SystemClock};
use std::hash::Hash;

/// Waits for anything that can be polled, as cheaply as the default policy waits for a marker.
///
/// It learns how long each kind of step takes, so keep one for each loop that waits. It starts no
/// thread and calls no driver.
///
/// ```
/// use cuda_event::StepWaiter;
/// use std::time::{Duration, Instant};
///
/// let mut waiter = StepWaiter::new();
/// for batch_size in [1, 8, 1] {
///     let end = Instant::now() + batch_size * Duration::from_micros(500);
///     waiter.wait_until(batch_size, || Ok::<_, ()>(Instant::now() >= end))?;
///     assert!(Instant::now() >= end);
/// }
/// # Ok::<(), ()>(())
/// ```
#[derive(Debug, Default)]
pub struct StepWaiter(StepHistory);

impl StepWaiter {
    /// Creates one that has learned nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `is_finished` on this thread until it returns true. `key` says what kind of step the
    /// work is, as for [`mark_keyed`](crate::StreamExt::mark_keyed).
    ///
    /// # Errors
    ///
    /// Returns the first error of `is_finished`, which is also the way to give up at a deadline.
    pub fn wait_until<E>(
        &mut self,
        key: impl Hash,
        is_finished: impl FnMut() -> Result<bool, E>,
    ) -> Result<(), E> {
        self.wait_on(SystemClock::default(), Key::of(&key), is_finished)
    }

    fn wait_on<E>(
        &self,
        mut clock: impl Clock,
        key: Key,
        mut is_finished: impl FnMut() -> Result<bool, E>,
    ) -> Result<(), E> {
        if is_finished()? {
            return Ok(());
        }
        poll_in_rounds(
            &mut [Pacer::without_source(&self.0, key, &clock)],
            &mut clock,
            |_, pacer, clock| pacer.poll_with(&mut is_finished, Some(&self.0), clock),
            |clock, due| {
                clock.pause_until(due);
                Ok(true)
            },
        )
        .map(drop)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::wait::pacing::fakes::{FakeClock, micros};

    #[test]
    fn keyed_steps_are_seen_to_end_at_once_on_little_cpu() {
        let (waiter, clock) = (StepWaiter::new(), FakeClock::new());
        let mut random = fastrand::Rng::with_seed(1);
        for step in 0..300 {
            let length = micros(1000 * random.u64(1..=6));
            let end = clock.now() + length;
            clock.reset();
            let is_finished = || {
                clock.pass(micros(1), micros(1));
                Ok::<_, ()>(clock.now() >= end)
            };
            waiter.wait_on(clock.clone(), Key::of(&length), is_finished).unwrap();
            assert!(clock.now() >= end);
            if step >= 200 {
                assert!(clock.now() - end <= micros(2), "{:?} late", clock.now() - end);
                assert!(clock.read().cpu < length / 6, "{:?} of {length:?}", clock.read().cpu);
            }
        }
    }

    #[test]
    fn an_error_ends_the_wait() {
        let mut answers = [Ok(false), Ok(false), Err("gone")].into_iter();
        assert_eq!(StepWaiter::new().wait_until((), || answers.next().unwrap()), Err("gone"));
    }
}
