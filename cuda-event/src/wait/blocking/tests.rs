//! The pacer, on a fake clock.

use super::*;
use crate::wait::fakes::{FakeClock, FakeWork, micros};
use std::sync::Arc;

struct Trial {
    waiter: Blocking<FakeClock>,
    lane: Arc<StreamHistory>,
}

impl Trial {
    fn new(policy: WaitPolicy) -> Self {
        Self {
            waiter: Blocking {
                clock: FakeClock::new(),
                policy: Some(policy),
                deadline: None,
                waiting_threads: Box::leak(Box::default()),
            },
            lane: Arc::default(),
        }
    }

    fn queue(&self, ends_in: Duration) -> FakeWork {
        FakeWork::queue(&self.waiter.clock, &self.lane, self.waiter.clock.now() + ends_in)
    }

    fn lateness(&mut self, work: FakeWork) -> Duration {
        assert!(self.waiter.one(&work).unwrap());
        self.waiter.clock.now().checked_duration_since(work.end).expect("it was reported early")
    }

    /// Returns the worst lateness and the share of a core, once 40 waits have been learned from.
    fn run(&mut self, mut wait: impl FnMut(&mut Self, u64) -> Duration) -> (Duration, f64) {
        (0..40).for_each(|round| _ = wait(self, round));
        let (began, cpu) = (self.waiter.clock.now(), self.waiter.clock.read().cpu);
        let worst = (40..100).map(|round| wait(self, round)).max().unwrap();
        (
            worst,
            (self.waiter.clock.read().cpu - cpu).div_duration_f64(self.waiter.clock.now() - began),
        )
    }

    fn lengths(&mut self, mut length: impl FnMut(u64) -> u64) -> (Duration, f64) {
        self.run(|trial, round| trial.lateness(trial.queue(micros(length(round)))))
    }
}

#[test]
fn steady_work_is_met_on_time_with_little_cpu() {
    for (length, most_cpu) in [(1000, 0.12), (5000, 0.04), (50_000, 0.012)] {
        let (late, cpu) = Trial::new(WaitPolicy::Adaptive).lengths(|_| length);
        assert!(late <= micros(2) && cpu < most_cpu, "{length}: {late:?}, {cpu}");
    }
}

#[test]
fn alternating_lengths_are_both_learned() {
    let (late, cpu) =
        Trial::new(WaitPolicy::Adaptive).lengths(|round| [500, 5000][round as usize % 2]);
    assert!(late <= micros(2) && cpu < 0.1, "{late:?}, {cpu}");
}

#[test]
fn a_late_wait_counts_from_the_mark() {
    let mut random = fastrand::Rng::with_seed(1);
    let (late, _) = Trial::new(WaitPolicy::Adaptive).run(|trial, _| {
        let work = trial.queue(micros(5000));
        trial.waiter.clock.pass(micros(random.u64(..4500)), Duration::ZERO);
        trial.lateness(work)
    });
    assert!(late <= micros(2), "{late:?}");
}

#[test]
fn queued_work_counts_from_the_work_ahead() {
    let mut trial = Trial::new(WaitPolicy::Adaptive);
    trial.lateness(trial.queue(micros(2000)));
    let mut queued = (1..=100)
        .map(|position| trial.queue(micros(2000 * position)))
        .collect::<Vec<_>>()
        .into_iter();
    let (late, cpu) = trial.run(|trial, _| trial.lateness(queued.next().unwrap()));
    assert!(late <= micros(2) && cpu < 0.1, "{late:?}, {cpu}");
}

#[test]
fn work_with_no_pattern_is_late_by_a_small_share() {
    let mut random = fastrand::Rng::with_seed(2);
    let (late, cpu) = Trial::new(WaitPolicy::Adaptive).lengths(|_| random.u64(1000..10_000));
    assert!(late <= micros(125) && cpu < 0.25, "{late:?}, {cpu}");
}

#[test]
fn a_wrong_forecast_costs_at_most_one_sleep_and_is_unlearned() {
    for length in (1000..6000).step_by(130) {
        let mut trial = Trial::new(WaitPolicy::Adaptive);
        trial.lengths(|_| 10 * length);
        let lateness: Vec<_> =
            (0..40).map(|_| trial.lateness(trial.queue(micros(length)))).collect();
        assert!(
            lateness[0] <= micros(1100) && lateness[1] <= micros(230) && lateness[39] <= micros(2),
            "{lateness:?}"
        );
    }
}

#[test]
fn the_other_policies_do_what_they_say() {
    assert_eq!(Trial::new(WaitPolicy::Spin).lengths(|_| 2000), (Duration::ZERO, 1.0));
    let (late, cpu) = Trial::new(WaitPolicy::Sleep).lengths(|_| 50_000);
    assert!(late <= micros(1100) && cpu < 0.01, "{late:?}, {cpu}");
}

#[test]
fn a_deadline_cuts_a_sleep_short() {
    let mut trial = Trial::new(WaitPolicy::Adaptive);
    trial.lengths(|_| 50_000);
    let (work, deadline) = (trial.queue(micros(50_000)), trial.waiter.clock.now() + micros(300));
    trial.waiter.deadline = Some(deadline);
    assert!(!trial.waiter.one(&work).unwrap());
    assert!((deadline..deadline + micros(50)).contains(&trial.waiter.clock.now()));
}

#[test]
fn any_polls_only_the_oldest_of_a_stream() {
    let mut trial = Trial::new(WaitPolicy::Sleep);
    let works: Vec<_> = (0..1000).map(|position| trial.queue(micros(20_000 + position))).collect();
    let newest_first: Vec<_> = works.iter().rev().map(|work| work as &dyn Sealed).collect();
    assert_eq!(trial.waiter.any(&newest_first).unwrap(), Some(999));
    assert!(trial.waiter.clock.read().cpu < micros(1500));
}
