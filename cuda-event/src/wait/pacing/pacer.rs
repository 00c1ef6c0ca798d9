//! The one place that decides when to poll next.
//!
//! What a caller loses by waiting is the time that the GPU idles before its next launch. So the
//! pacer spins through each *window* in which the forecast expects the step to end, and sleeps before
//! that. The sleeps are short, to keep the core *warm*: one that has slept for 250 µs makes its next
//! launch ten times slower. Longer, *deep* sleeps are used only where that costs the GPU little: the
//! step is long, or more work is queued behind it.
//!
//! On a crowded host that is all reversed. A busy core never halts, so a long sleep costs nothing,
//! but each wake-up risks losing the core for a whole time slice. There the pacer sleeps once, until
//! just before the end is due.

use super::forecast::Window;
use super::policy::WaitPolicy;
use super::source::Source;
use super::steps::{End, Key, Outlook, Step, StepHistory};
use crate::error::Result;
use crate::os::clock::Clock;
use std::ops::Range;
use std::time::{Duration, Instant};

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// Work of unknown length often ends sooner than a sleep could.
const FIRST_SPIN: Duration = micros(20);
/// A shorter sleep saves nothing.
const MIN_SLEEP: Duration = micros(15);
/// The sleep while the work may end at any moment.
const WATCHFUL_SLEEP: Duration = micros(35);
/// The longest sleep that keeps a core ready to launch.
const WARM_SLEEP: Duration = micros(165);
/// After a step this long, a slow launch costs the GPU under half a percent.
const LONG_STEP: Duration = micros(20_000);
/// The most that a wrong forecast can add to a wait, unless the work is expected to be very long.
const MAX_SLEEP: Duration = micros(1000);
/// Sleeps overshoot, so the spin begins this far ahead of a window.
const SPIN_LEAD: Duration = micros(30);
/// The reactor hands over to a task this far ahead of a window, since waking it takes time too.
const TASK_LEAD: Duration = micros(120);
/// Deep sleeps overshoot more, so they end, and an idle task is woken, this far ahead.
const DEEP_LEAD: Duration = micros(300);
/// On a crowded host, a sleep ends this much earlier still, since it is the only one.
const CROWDED_LEAD: Duration = micros(30);
/// The sleep on a crowded host while the work may end at any moment.
const CROWDED_WATCHFUL_SLEEP: Duration = micros(200);
/// How long the spin goes on after a window.
const TAIL: Duration = micros(30);
/// How long a task that polls for itself keeps its executor's thread before it yields.
pub const TASK_SLICE: Duration = micros(20);

/// Who waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitedBy {
    /// A thread or a task, which is likely to launch the next step.
    Caller,
    Callback,
}

/// Paces the polls of one pending source.
#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    policy: WaitPolicy,
    waited_by: WaitedBy,
    step: Step,
    outlook: Outlook,
    /// Whether the GPU has other work to do while the waiter wakes up.
    gpu_stays_busy: bool,
    /// Whether the host was crowded at the last poll.
    is_crowded: bool,
    began: Instant,
    last_pending: Instant,
}

impl Pacer {
    /// Starts pacing a source that has just been seen pending.
    pub fn new(
        source: &dyn Source,
        policy: WaitPolicy,
        waited_by: WaitedBy,
        clock: &impl Clock,
    ) -> Self {
        let (step, has_follower) = match source.position() {
            Some((stream, position)) => {
                let key = position.key;
                let ticket = Some(position.tickets.start);
                let queued = position.queued.unwrap_or_else(|| clock.now());
                (Step { key, ticket, queued }, stream.begin_wait(position))
            }
            None => (Step { key: None, ticket: None, queued: clock.now() }, false),
        };
        Self::of_step(
            step,
            has_follower,
            history(source, policy, waited_by),
            policy,
            waited_by,
            clock,
        )
    }

    /// Starts pacing work that has no source, and has just been seen pending.
    pub fn without_source(history: &StepHistory, key: Key, clock: &impl Clock) -> Self {
        let step = Step { key: Some(key), ticket: None, queued: clock.now() };
        Self::of_step(step, false, Some(history), WaitPolicy::Adaptive, WaitedBy::Caller, clock)
    }

    fn of_step(
        step: Step,
        has_follower: bool,
        history: Option<&StepHistory>,
        policy: WaitPolicy,
        waited_by: WaitedBy,
        clock: &impl Clock,
    ) -> Self {
        let now = clock.now();
        let outlook = history.map_or(Outlook::unknown(step.queued), |it| it.outlook(step));
        // A later marker does not prove that work follows, since a timer or a profiler often adds one.
        let gpu_stays_busy = has_follower && outlook.queues_ahead;
        Self {
            policy,
            waited_by,
            step,
            outlook,
            gpu_stays_busy,
            is_crowded: clock.crowding().is_crowded(),
            began: now,
            last_pending: now,
        }
    }

    /// Polls, and learns from the step when it ends. Only the source can say that it has.
    pub fn poll(&mut self, source: &dyn Source, clock: &impl Clock) -> Result<bool> {
        self.poll_with(|| source.query(), history(source, self.policy, self.waited_by), clock)
    }

    /// [`poll`](Self::poll), for work that has no source.
    pub fn poll_with<E>(
        &mut self,
        query: impl FnOnce() -> Result<bool, E>,
        history: Option<&StepHistory>,
        clock: &impl Clock,
    ) -> Result<bool, E> {
        let asked = clock.now();
        let done = query()?;
        if !done {
            self.last_pending = asked;
            self.is_crowded = clock.crowding().is_crowded();
        } else if let Some(history) = history {
            let seen = clock.now();
            let is_vague =
                self.sleeps_once() && seen - self.last_pending > 2 * CROWDED_WATCHFUL_SLEEP;
            history.learn(self.step, End { pending: self.last_pending, seen, is_vague });
        }
        Ok(done)
    }

    /// How long to sleep before the next poll. Zero means spin.
    pub fn next_sleep(&self, now: Instant) -> Duration {
        match self.policy {
            WaitPolicy::Spin => Duration::ZERO,
            WaitPolicy::Sleep => sleep_for_age(now - self.outlook.start),
            WaitPolicy::Adaptive => self.adaptive_sleep(now),
        }
    }

    /// [`next_sleep`](Self::next_sleep) when so many wait that each must sleep deeply.
    pub fn patient_sleep(&self, now: Instant) -> Duration {
        Self { gpu_stays_busy: true, ..*self }.next_sleep(now)
    }

    fn adaptive_sleep(&self, now: Instant) -> Duration {
        let age = now - self.outlook.start;
        let forecast = &self.outlook.forecast;
        let window = self.window(now);
        let lead = if self.sleeps_once() { SPIN_LEAD + CROWDED_LEAD } else { SPIN_LEAD };
        let to_spin = window.as_ref().map(|window| window.start.duration_since(now + lead));
        if to_spin.is_some_and(|left| left < MIN_SLEEP)
            || !forecast.is_known() && now < self.began + FIRST_SPIN
        {
            return Duration::ZERO;
        }
        // Steps with no pattern can end at any moment from `irregular_from` on, so polls are then
        // only `watchful` apart. That gap grows with the step, which a late poll then harms less.
        let to_irregular = forecast.irregular_from.map(|from| from.saturating_sub(age));
        let watchful = (age / 200).clamp(WATCHFUL_SLEEP, capped_sleep(age / 1000));
        if self.sleeps_once() {
            // An end that comes during a sleep is learned as earlier than it was, so the real end
            // often follows its window. Polls stay frequent for a while after each, and after the last.
            let overrun = |window: Window| window.to..window.to + 2 * CROWDED_WATCHFUL_SLEEP;
            let is_overdue =
                to_spin.is_none() || forecast.windows().any(|it| overrun(it).contains(&age));
            let to_watch = if is_overdue { Some(Duration::ZERO) } else { to_irregular };
            let to_watch = to_watch.map(|left| left.max(watchful).max(CROWDED_WATCHFUL_SLEEP));
            return to_spin.into_iter().chain(to_watch).fold(10 * MAX_SLEEP, Duration::min);
        }
        // A few steps end before their window, so frequent polls begin one window's width ahead of
        // the spin. `quiet` is the time from now in which no step is expected to end at all.
        let width = window.map_or(Duration::ZERO, |window| window.end - TAIL - window.start);
        let to_rare = to_spin.map(|left| left.saturating_sub(width));
        let quiet = to_rare.into_iter().chain(to_irregular).min().unwrap_or_default();
        let longest = if self.sleeps_deeply(age + quiet) {
            quiet.saturating_sub(DEEP_LEAD).clamp(WARM_SLEEP, capped_sleep((age + quiet) / 12))
        } else {
            WARM_SLEEP
        };
        quiet.min(longest).max(watchful).min(to_spin.unwrap_or(Duration::MAX))
    }

    /// The next stretch of time in which the work is likely to end.
    fn window(&self, now: Instant) -> Option<Range<Instant>> {
        let start = self.outlook.start;
        let windows = self.outlook.forecast.windows();
        windows
            .map(|window| start + window.from..start + window.to + TAIL)
            .find(|due| now < due.end)
    }

    /// Whether to sleep as on a crowded host. With work queued behind the step, losing the core
    /// costs the GPU nothing, so the usual sleeps will do.
    fn sleeps_once(&self) -> bool {
        self.is_crowded && !self.gpu_stays_busy
    }

    fn sleeps_deeply(&self, length: Duration) -> bool {
        self.gpu_stays_busy || self.waited_by == WaitedBy::Callback || length >= LONG_STEP
    }

    /// The next stretch of time in which a task should poll for itself, instead of being woken.
    pub fn hand_over(&self, now: Instant) -> Option<Range<Instant>> {
        let is_urgent = self.policy == WaitPolicy::Adaptive && !self.gpu_stays_busy;
        let due = self.window(now).filter(|_| is_urgent)?;
        let deep = self.sleeps_deeply(due.start - self.outlook.start);
        let lead = if deep { DEEP_LEAD } else { TASK_LEAD };
        Some(due.start.checked_sub(lead).unwrap_or(now)..due.end)
    }
}

/// Returns the history that a wait reads and adds to. `Sleep` has none: it uses no forecast, and its
/// polls are too far apart to measure a step.
fn history(source: &dyn Source, policy: WaitPolicy, waited_by: WaitedBy) -> Option<&StepHistory> {
    match (source.position(), waited_by) {
        _ if policy == WaitPolicy::Sleep => None,
        (Some((stream, _)), WaitedBy::Caller) => Some(&stream.awaited),
        (Some((stream, _)), WaitedBy::Callback) => Some(&stream.called_back),
        (None, WaitedBy::Caller) => source.own_history(),
        (None, WaitedBy::Callback) => None,
    }
}

/// The longest sleep grows for long work, from 1 to 10 ms.
fn capped_sleep(wanted: Duration) -> Duration {
    wanted.clamp(MAX_SLEEP, 10 * MAX_SLEEP)
}

/// The sleep of the `Sleep` policy, for work that has taken `age` so far.
pub fn sleep_for_age(age: Duration) -> Duration {
    (age / 8).clamp(micros(100), capped_sleep(age / 1000))
}

/// The rest after `polls` that took `time` and found nothing, so that they never fill a core.
pub fn rest_after(time: Duration, polls: usize) -> Duration {
    (time * 7 / 2).max(micros(3) * polls as u32).min(20 * MAX_SLEEP)
}

/// The least time between a queue's polls, when throughput matters more than promptness.
pub fn spacing(policy: WaitPolicy, queues: usize) -> Duration {
    let shortest = if policy == WaitPolicy::Adaptive { micros(200) } else { Duration::ZERO };
    shortest.max(micros(2) * queues as u32)
}
