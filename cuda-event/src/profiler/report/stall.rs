//! The report of a stall or a fault.

use crate::error::Error;
use crate::profiler::follow::Finished;
use crate::profiler::model::{Label, Running};
use crate::text::Plain;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

/// The text lists this many scopes of each sort, and counts the rest.
const MAX_LISTED: usize = 8;

/// What [`Profiler::on_stall`](crate::Profiler::on_stall) found. `Display` gives the whole report.
#[derive(Clone, Debug)]
pub struct Stall {
    pub(crate) cause: StallCause,
    pub(crate) track: Option<Arc<str>>,
    pub(crate) scope: Option<Running>,
    pub(crate) running: Vec<Running>,
    pub(crate) waiting: Vec<Arc<Label>>,
    pub(crate) finished: Vec<Finished>,
}

/// Why a [`Stall`] was reported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StallCause {
    /// A scope has run past the limit.
    LongScope,
    /// A track has scopes queued and none running, and has not moved for this long.
    NoProgress(Duration),
    /// The device faulted.
    Fault(Error),
}

impl Stall {
    /// Returns why it was reported.
    pub fn cause(&self) -> &StallCause {
        &self.cause
    }

    /// Returns the track's name. A fault has none if nothing was unfinished.
    pub fn track(&self) -> Option<&str> {
        self.track.as_deref()
    }

    /// Returns the scope that ran past the limit, or the innermost one that was running at a fault.
    pub fn scope(&self) -> Option<&Running> {
        self.scope.as_ref()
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
}

impl Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let track = Plain(self.track().unwrap_or_default());
        match (&self.cause, &self.scope) {
            (StallCause::Fault(error), Some(scope)) => {
                write!(f, "device fault in {scope}: {error}")
            }
            (StallCause::Fault(error), None) => write!(f, "device fault: {error}"),
            (StallCause::NoProgress(time), _) => {
                write!(f, "stall: {track} has work queued and has not moved for {time:.1?}")
            }
            (StallCause::LongScope, scope) => {
                scope.iter().try_for_each(|scope| write!(f, "stall in {scope}"))
            }
        }?;
        let is_other =
            |other: &&Running| self.scope.as_ref().is_none_or(|scope| scope.id != other.id);
        write_list(f, "also running", self.running.iter().filter(is_other))?;
        write_list(f, "waiting", self.waiting().map(Plain))?;
        write_list(
            f,
            "last finished",
            self.finished().map(|(name, time)| format!("{} ({time:.1?})", Plain(name))),
        )
    }
}

fn write_list(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    mut items: impl Iterator<Item = impl Display>,
) -> fmt::Result {
    for (index, item) in items.by_ref().take(MAX_LISTED).enumerate() {
        if index == 0 { write!(f, "\n  {title}: {item}") } else { write!(f, "; {item}") }?;
    }
    match items.count() {
        0 => Ok(()),
        more => write!(f, "; and {more} more"),
    }
}
