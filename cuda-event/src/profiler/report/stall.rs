//! The report of a stall or a fault.

use crate::error::Error;
use crate::profiler::follow::Finished;
use crate::profiler::model::{Label, Running};
use crate::stall::Report;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

/// What [`Profiler::on_stall`](crate::Profiler::on_stall) is to look for. A `Duration` converts to one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct StallWatch {
    pub(crate) limit: Duration,
    pub(crate) host: bool,
    pub(crate) silence: bool,
}

impl StallWatch {
    /// Looks for a device or a host that is stuck for `limit`, and for faults.
    pub fn new(limit: Duration) -> Self {
        Self { limit, host: true, silence: false }
    }

    /// With `false`, a thread may keep a scope open for any time while its stream has no work, as it
    /// does while compiling or at a breakpoint.
    pub fn host(self, host: bool) -> Self {
        Self { host, ..self }
    }

    /// With `true`, it is also a stall if no track has a scope for that long. Use it for a job that
    /// should never rest, such as training.
    pub fn silence(self, silence: bool) -> Self {
        Self { silence, ..self }
    }
}

impl From<Duration> for StallWatch {
    fn from(limit: Duration) -> Self {
        Self::new(limit)
    }
}

/// What [`Profiler::on_stall`](crate::Profiler::on_stall) found. `Display` gives the whole report,
/// with the time, host, process and rank, in under 8 KB.
#[derive(Clone, Debug)]
pub struct Stall {
    pub(crate) cause: StallCause,
    /// The stuck scope's, or that of another scope on the track in question.
    pub(crate) label: Option<Arc<Label>>,
    pub(crate) scope: Option<Running>,
    pub(crate) running: Vec<Running>,
    pub(crate) waiting: Vec<Arc<Label>>,
    pub(crate) finished: Vec<Finished>,
    pub(crate) report: Report,
}

/// Why a [`Stall`] was reported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StallCause {
    /// The device has not finished the work in a scope, and nothing has started or ended inside it.
    LongScope,
    /// A track has scopes queued and none running, and has not moved for this long.
    NoProgress(Duration),
    /// The device faulted.
    Fault(Error),
    /// The device has finished all that a track was given, but a thread has not ended its scope.
    StuckHost,
    /// A thread has not ended its scope, and the stream cannot be asked whether it has work: see
    /// [`AsStream::share_stream`](crate::AsStream::share_stream).
    StuckHostOrDevice,
    /// No track has had a scope for this long.
    Silence(Duration),
    /// A stall that was reported has ended, after this long in all.
    Ended(Duration),
}

impl StallCause {
    /// Returns the variant's name, such as "LongScope".
    pub fn name(&self) -> &'static str {
        match self {
            Self::LongScope => "LongScope",
            Self::NoProgress(_) => "NoProgress",
            Self::Fault(_) => "Fault",
            Self::StuckHost => "StuckHost",
            Self::StuckHostOrDevice => "StuckHostOrDevice",
            Self::Silence(_) => "Silence",
            Self::Ended(_) => "Ended",
        }
    }
}

impl Stall {
    /// Returns why it was reported.
    pub fn cause(&self) -> &StallCause {
        &self.cause
    }

    /// Returns the track's name. A fault or a silence may have none.
    pub fn track(&self) -> Option<&str> {
        self.label.as_ref()?.track_name()
    }

    /// Returns the innermost scope that is stuck, or that was running at a fault.
    pub fn scope(&self) -> Option<&Running> {
        self.scope.as_ref()
    }

    /// Returns the thread that may be stuck, by the number that `top` and debuggers show. It is the
    /// one that opened the scope, or after a silence the last scope. Linux only.
    pub fn thread_number(&self) -> Option<u32> {
        use StallCause::{Silence, StuckHost, StuckHostOrDevice};
        let blames_the_host = matches!(self.cause, StuckHost | StuckHostOrDevice | Silence(_));
        self.label.as_ref().filter(|_| blames_the_host)?.thread_number.map(u32::from)
    }

    /// Returns all that was running on the track, or for a fault, on the device.
    pub fn running(&self) -> &[Running] {
        &self.running
    }

    /// Returns the names of the scopes that were queued there and had not been seen to start.
    pub fn waiting(&self) -> impl Iterator<Item = &str> {
        self.waiting.iter().map(|label| &*label.name)
    }

    /// Returns the names and lengths of the track's last few spans, with the latest last.
    pub fn finished(&self) -> impl Iterator<Item = (&str, Duration)> {
        self.finished.iter().map(|span| (&*span.label.name, span.duration))
    }

    /// Writes the report to standard error, in one piece.
    pub fn print(&self) {
        self.report.print();
    }
}

impl Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}
