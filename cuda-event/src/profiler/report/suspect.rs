//! A lane that has not moved since the last look, and who is to blame for that.

use super::stall::StallCause;
use super::stream_asker::Answer;
use crate::profiler::cuda::Probe;
use crate::profiler::follow::Lane;
use crate::profiler::model::Load;
use std::time::Duration;

/// A stream whose scope the host has yet to end is asked this many times within the limit.
const QUESTIONS_PER_LIMIT: u32 = 8;

/// The thread that asks has to start, on a host that may be busy.
const MIN_TIME_TO_ANSWER: Duration = Duration::from_millis(50);

/// Who keeps a lane from moving. The order is that of blame: a stuck device can stop a host too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blame {
    Host,
    HostOrDevice,
    DeviceBetweenScopes,
    DeviceInScope,
}

impl Blame {
    pub fn cause(self, age: Duration) -> StallCause {
        match self {
            Self::Host => StallCause::StuckHost,
            Self::HostOrDevice => StallCause::StuckHostOrDevice,
            Self::DeviceBetweenScopes => StallCause::NoProgress(age),
            Self::DeviceInScope => StallCause::LongScope,
        }
    }
}

/// Times are those of the watchdog's clock.
pub(super) struct Suspect {
    pub since: Duration,
    /// Since when the device may have been at the same work here. `None` if it was last seen with
    /// none.
    busy_since: Option<Duration>,
    /// What the stream said when it was last asked, if it could say.
    load: Option<Load>,
    asked_at: Duration,
    answer: Option<Answer>,
}

impl Suspect {
    pub fn new(now: Duration) -> Self {
        let busy_since = Some(now);
        Self { since: now, busy_since, load: None, asked_at: now, answer: None }
    }

    /// Takes the stream's last answer, and asks again if that is due.
    pub fn update(
        &mut self,
        lane: Lane<'_>,
        now: Duration,
        limit: Duration,
        ask: impl FnOnce(Option<Probe>) -> Answer,
    ) {
        if let Some(answer) = self.answer.take_if(|answer| answer.get().is_some()) {
            self.load = answer.get().cloned().flatten();
            self.busy_since = match self.load {
                None | Some(Load::Idle) => None,
                Some(Load::Busy | Load::Before(_)) => self.busy_since.or(Some(now)),
                Some(Load::MovedOn(_)) => Some(now),
            };
        }
        let is_due = now - self.asked_at >= limit / QUESTIONS_PER_LIMIT;
        if lane.has_queued_boundaries() || self.answer.is_some() && is_due {
            self.busy_since.get_or_insert(now);
        } else if is_due {
            self.asked_at = now;
            self.answer = Some(ask(match &self.load {
                Some(Load::Before(probe) | Load::MovedOn(probe)) => Some(probe.clone()),
                _ => None,
            }));
        }
    }

    /// Returns who is to blame, and for how long they have been.
    pub fn blame(&self, lane: Lane<'_>, now: Duration) -> (Blame, Duration) {
        match self.busy_since {
            Some(since) if lane.is_in_a_scope() => (Blame::DeviceInScope, now - since),
            Some(since) => (Blame::DeviceBetweenScopes, now - since),
            None if self.load.is_some() => (Blame::Host, now - self.since),
            None => (Blame::HostOrDevice, now - self.since),
        }
    }

    /// Whether all that is known against the device is that it had work whenever it was asked.
    pub fn may_be_working(&self, lane: Lane<'_>) -> bool {
        !lane.has_queued_boundaries() && matches!(self.load, Some(Load::Busy))
    }

    /// Whether it is too soon to blame the device, since the stream has not had time to answer.
    pub fn is_in_doubt(&self, lane: Lane<'_>, now: Duration) -> bool {
        !lane.has_queued_boundaries()
            && self.load.is_none()
            && self.busy_since.is_some()
            && (self.answer.is_none() || now - self.asked_at < MIN_TIME_TO_ANSWER)
    }
}
