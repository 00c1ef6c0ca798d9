//! Decides when to poll next: sleep while the work cannot be done, spin when it is due.

use super::clock::Clock;
use super::forecast::{Bounds, Forecast};
use super::policy::WaitPolicy;
use super::source::Source;
use crate::error::Result;
use std::time::{Duration, Instant};

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// Work with no forecast often ends sooner than a sleep could.
const FIRST_SPIN: Duration = micros(20);
const SHORTEST_NAP: Duration = micros(30);
/// The most that a wrong forecast can add to a wait.
const LONGEST_SLEEP: Duration = micros(1000);
/// The same, once recent work has ended earlier than forecast.
const WARY_SLEEP: Duration = micros(200);
/// Long sleeps overshoot, so they end this far ahead of the due time.
const FAR_LEAD: Duration = micros(250);
/// A short sleep then leads up to here, where the spin begins.
const NEAR_LEAD: Duration = micros(80);
/// How long the spin goes on once the work is overdue.
const TAIL: Duration = micros(40);
/// A vaguer forecast than this is not worth spinning through.
const WIDEST_SPIN: Duration = micros(250);
/// An executor that has been idle this long is slow to wake, so its task is woken further ahead.
const DEEP_SLEEP: Duration = micros(1000);
const DEEP_WAKE_LEAD: Duration = micros(300);

/// Who waits. A callback does not hold up the launching thread, so it is paced apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Waiter {
    Caller,
    Callback,
}

/// Paces the polls of one pending source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pacer {
    policy: WaitPolicy,
    began: Instant,
    queued: Instant,
    start: Bounds<Instant>,
    forecast: Forecast,
    last_pending: Instant,
}

impl Pacer {
    /// Starts pacing a source that was pending at `now`.
    pub fn new(source: &dyn Source, policy: WaitPolicy, _: Waiter, now: Instant) -> Self {
        let position = source.position();
        let queued = position.and_then(|(_, position)| position.queued).unwrap_or(now);
        let (start, forecast) = match position {
            Some((lane, _)) => lane.forecast(queued),
            None => (Bounds { low: now, high: now }, Forecast::default()),
        };
        Self { policy, began: now, queued, start, forecast, last_pending: now }
    }

    /// Polls, and teaches the source's lane when it ends. Only the source can say that it has.
    pub fn poll(&mut self, source: &dyn Source, clock: &impl Clock) -> Result<bool> {
        let asked = clock.now();
        let done = source.query()?;
        if !done {
            self.last_pending = asked;
        } else if let Some((lane, position)) = source.position() {
            lane.learn(position, self.queued, Bounds { low: self.last_pending, high: clock.now() });
        }
        Ok(done)
    }

    pub fn policy(&self) -> WaitPolicy {
        self.policy
    }

    /// How long to sleep before the next poll. Zero means spin.
    pub fn pause(&self, now: Instant) -> Duration {
        let age = now - self.start.high;
        let nap = |share: u32, shortest: Duration| {
            let longest = (age / 1000).clamp(LONGEST_SLEEP, 10 * LONGEST_SLEEP);
            (age / share).clamp(shortest, longest)
        };
        match (self.policy, self.due(now)) {
            (WaitPolicy::Spin, _) => Duration::ZERO,
            (WaitPolicy::Sleep, _) => sleepy_nap(age),
            (_, Some(due)) if now + NEAR_LEAD + SHORTEST_NAP < due.low => {
                self.approach(now, due.low)
            }
            (_, Some(due)) if due.high - due.low <= WIDEST_SPIN => Duration::ZERO,
            (_, Some(due)) => ((due.high - due.low) / 8).min(nap(100, SHORTEST_NAP)),
            (_, None) if now < self.began + FIRST_SPIN => Duration::ZERO,
            (_, None) => nap(100, SHORTEST_NAP),
        }
    }

    fn approach(&self, now: Instant, due: Instant) -> Duration {
        let left = due - now;
        if left <= FAR_LEAD + SHORTEST_NAP {
            return left - NEAR_LEAD;
        }
        let wary = self.forecast.stray.is_some_and(|stray| self.start.low + stray < due);
        (left - FAR_LEAD).min(if wary { WARY_SLEEP } else { LONGEST_SLEEP })
    }

    /// The next stretch of time in which the work is likely to end.
    fn due(&self, now: Instant) -> Option<Bounds<Instant>> {
        let window = |spike: &Bounds<Duration>| Bounds {
            low: self.start.low + spike.low,
            high: self.start.high + spike.high + TAIL,
        };
        self.forecast.spikes().iter().map(window).find(|due| now < due.high)
    }

    /// The next stretch of time in which a task should poll for itself, instead of being woken.
    pub fn hand_over(&self, now: Instant) -> Option<Bounds<Instant>> {
        let due = self.due(now).filter(|due| due.high - due.low <= WIDEST_SPIN)?;
        let long = due.low - self.start.low >= DEEP_SLEEP;
        let lead = if long { DEEP_WAKE_LEAD } else { NEAR_LEAD + SHORTEST_NAP };
        let low = due.low.checked_sub(lead).unwrap_or(now);
        (self.policy == WaitPolicy::Adaptive).then_some(Bounds { low, high: due.high })
    }
}

/// The nap of the `Sleep` policy, for work that has taken `age` so far.
pub(super) fn sleepy_nap(age: Duration) -> Duration {
    (age / 8).clamp(micros(100), (age / 1000).clamp(LONGEST_SLEEP, 10 * LONGEST_SLEEP))
}

/// The rest after `polls` that took `time` and found nothing, so that no crowd fills a core.
pub(super) fn rest_after(time: Duration, polls: usize) -> Duration {
    (time * 7 / 2).max(micros(3) * polls as u32).min(20 * LONGEST_SLEEP)
}

/// The least time between a queue's polls, when throughput matters more than promptness.
pub(super) fn spacing(policy: WaitPolicy, queues: usize) -> Duration {
    let shortest = if policy == WaitPolicy::Adaptive { micros(200) } else { Duration::ZERO };
    shortest.max(micros(2) * queues as u32)
}
