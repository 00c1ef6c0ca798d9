//! A time on the host's clock that is known only approximately.

use std::time::{Duration, Instant};

/// The error that the manual allows a span's start. A span that is less sure says so.
pub const STATED_ERROR: Duration = Duration::from_micros(50);
/// The clocks are taken to drift apart by one part in this many, twice what an H100's does.
pub(crate) const DRIFT: u32 = 20_000;

/// A moment on the host's clock, give or take `error`.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub at: Instant,
    pub error: Duration,
}

impl Moment {
    pub fn between(earliest: Instant, latest: Instant) -> Self {
        let error = (latest - earliest) / 2;
        Self { at: earliest + error, error }
    }

    pub fn latest(self) -> Instant {
        self.at + self.error
    }

    pub fn or_surer(self, other: Option<Self>) -> Self {
        other.filter(|other| other.error < self.error).unwrap_or(self)
    }

    /// Moves on by a time on the device's clock.
    pub fn later_by(self, step: Duration) -> Self {
        Self { at: self.at + step, error: self.error + step / DRIFT }
    }

    /// Moves by seconds of the device's clock. Returns `None` for an absurd number of them.
    pub fn shifted(self, seconds: f64) -> Option<Self> {
        let step = Duration::try_from_secs_f64(seconds.abs()).ok()?;
        let at = if seconds < 0.0 { self.at.checked_sub(step) } else { self.at.checked_add(step) };
        Some(Self { at: at?, error: self.error + step / DRIFT })
    }
}
