//! A place in a timeline at which some scopes have ended.

use crate::cuda::Event;
use crate::error::Result;
use crate::profiler::cuda::{Probe, Probes};
use crate::timeline::{BorrowedTimeline, Stamp};
use crate::wait::{Completion, delegate_completion};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum EndPoint {
    Recorded(Stamp),
    /// An event that was recorded afterwards, behind scopes that left no mark.
    Probed(Probe),
    /// An event that was recorded in a capture. Waiting for it there adds an edge to the graph.
    Captured(Arc<Event>),
}

delegate_completion!(impl EndPoint, |point| match point {
    EndPoint::Recorded(stamp) => stamp as &dyn Completion,
    EndPoint::Probed(probe) => probe,
    EndPoint::Captured(event) => event,
});

impl EndPoint {
    /// Marks the timeline's work so far. Returns `None` if a capture was in the way.
    pub fn behind(timeline: BorrowedTimeline<'_>, probes: &Probes) -> Result<Option<Self>> {
        Ok(match timeline.stream() {
            Some(stream) => probes.record(stream)?.map(Self::Probed),
            None => Some(Self::Recorded(timeline.stamp(None)?)),
        })
    }

    /// Whether two points behind one handle are known to be in one timeline. The driver may give a
    /// destroyed stream's handle to a new one, even while the old work is pending.
    pub fn shares_timeline_with(&self, other: &Self) -> bool {
        // A probe does not know its stream, since asking for the id would spoil a capture that is
        // just beginning.
        let (Self::Recorded(this), Self::Recorded(other)) = (self, other) else { return false };
        this.marker().zip(other.marker()).is_none_or(|(this, other)| this.same_stream(other))
    }
}
