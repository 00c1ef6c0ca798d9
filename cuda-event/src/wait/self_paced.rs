//! A task that polls for itself, and sleeps on a timer that its own executor watches.
//!
//! Through the reactor, the task must be woken well ahead of each end, and then spin. Here it sleeps
//! until just before the end, so an await costs about what a blocking wait does. That pays only while
//! few tasks wait. Many are better served by one thread that polls for all, and that asks only about
//! each stream's oldest marker.

use super::pacing::{Pacer, Source, WaitPolicy, WaitedBy, poll_in_rounds};
use crate::error::Result;
use crate::os::clock::Clock;
use crate::os::threads::{DriverAccess, USUAL_EXIT, is_exiting};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// With more futures than this pending in the process, they all use the reactor.
pub(super) const MAX_SELF_PACED: usize = 8;
/// A task spins for this long before it lets others run. Most spins are over by then.
const SPIN_SLICE: Duration = Duration::from_micros(60);

static PENDING_FUTURES: AtomicUsize = AtomicUsize::new(0);

/// Counts a pending future, in the process and in its source's stream, until it is dropped.
pub(super) struct PendingFuture(Arc<dyn Source>);

impl PendingFuture {
    pub fn new(source: Arc<dyn Source>) -> Self {
        let pending = Self(source);
        pending.counts().for_each(|count| _ = count.fetch_add(1, Relaxed));
        pending
    }

    fn counts(&self) -> impl Iterator<Item = &AtomicUsize> {
        let in_stream = self.0.position().map(|(stream, _)| &stream.pending_futures);
        in_stream.into_iter().chain([&PENDING_FUTURES])
    }

    pub fn may_pace_itself(&self, policy: Option<WaitPolicy>) -> bool {
        self.0.policy(policy) == WaitPolicy::Adaptive
            && PENDING_FUTURES.load(Relaxed) <= MAX_SELF_PACED
            && self.0.position().is_none_or(|(stream, _)| stream.pending_futures.load(Relaxed) == 1)
    }
}

impl Drop for PendingFuture {
    fn drop(&mut self) {
        self.counts().for_each(|count| _ = count.fetch_sub(1, Relaxed));
    }
}

pub(super) struct SelfPaced {
    pacer: Pacer,
    due: Instant,
    /// Whether the last poll sent the task to sleep, rather than to yield.
    is_asleep: bool,
    /// When it may poll again, once the process is exiting. An exit handler's own wait polls at once.
    resumes_in_exit: Option<Instant>,
}

impl SelfPaced {
    pub fn new(source: &dyn Source, clock: &impl Clock) -> Self {
        let pacer = Pacer::new(source, WaitPolicy::Adaptive, WaitedBy::Caller, clock);
        let now = clock.now();
        Self { pacer, due: now, is_asleep: false, resumes_in_exit: is_exiting().then_some(now) }
    }

    /// Returns when to call again, or `None` once the work has finished. A time that has already
    /// come means that the task is spinning, and should only let others run first.
    pub fn poll<C: Clock>(
        &mut self,
        source: &dyn Source,
        clock: &mut C,
    ) -> Result<Option<Instant>> {
        let access = DriverAccess::begin();
        if access.is_none() {
            let resumes = *self.resumes_in_exit.get_or_insert(clock.now() + USUAL_EXIT);
            if clock.now() < resumes {
                return Ok(Some(resumes));
            }
        }
        if self.is_asleep {
            clock.note_wake_up(self.due);
        }
        let yield_at = clock.now() + SPIN_SLICE;
        let pause = |clock: &mut C, due| {
            let now = clock.now();
            // A task is also polled for other reasons. Keeping its time then saves setting a timer.
            if now >= self.due {
                self.due = due;
            }
            self.is_asleep = self.due > now;
            Ok(!self.is_asleep && now < yield_at)
        };
        let poll = |_, pacer: &mut Pacer, clock: &C| pacer.poll(source, clock);
        let winner = poll_in_rounds(std::slice::from_mut(&mut self.pacer), clock, poll, pause)?;
        Ok(winner.is_none().then_some(self.due))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::wait::pacing::fakes::{FakeClock, FakeWork, micros};

    /// Returns how late the last of twenty steps was seen, and how often it yielded and slept.
    fn learned(length: Duration) -> (Duration, u32, u32) {
        let (mut clock, stream) = (FakeClock::new(), Arc::default());
        let step = |_| {
            let work = FakeWork::queue(&clock, &stream, clock.now() + length);
            let (mut task, mut yields, mut sleeps) = (SelfPaced::new(&work, &clock), 0, 0);
            while let Some(due) = task.poll(&work, &mut clock).unwrap() {
                if due > clock.now() {
                    clock.sleep(due - clock.now());
                    sleeps += 1;
                } else {
                    yields += 1;
                }
            }
            (clock.now().checked_duration_since(work.end).expect("it ended early"), yields, sleeps)
        };
        (0..20).map(step).last().unwrap()
    }

    #[test]
    fn a_task_meets_a_steady_end_in_one_short_spin() {
        for (length, most_sleeps) in [(200, 2), (5000, 32), (50_000, 20)] {
            let (late, yields, sleeps) = learned(micros(length));
            assert!(late <= micros(1) && yields == 0, "{length}: {late:?}, {yields}");
            assert!((1..=most_sleeps).contains(&sleeps), "{length}: {sleeps}");
        }
    }

    #[test]
    fn only_a_streams_one_adaptive_future_paces_itself() {
        let (clock, stream) = (FakeClock::new(), Arc::default());
        let pending =
            || PendingFuture::new(Arc::new(FakeWork::queue(&clock, &stream, clock.now())));
        let first = pending();
        assert!(first.may_pace_itself(None) && !first.may_pace_itself(Some(WaitPolicy::Sleep)));
        let second = pending();
        assert!(!first.may_pace_itself(None) && !second.may_pace_itself(None));
        drop(second);
        assert!(first.may_pace_itself(None));
        let single = |_| PendingFuture::new(Arc::new(FakeWork::single(&clock, clock.now())));
        let _others: Vec<_> = (0..MAX_SELF_PACED).map(single).collect();
        assert!(!first.may_pace_itself(None));
    }
}
