//! A stream or queue that a profiler follows.

use super::scope::Scope;
use super::scope_end::ScopeEnd;
use super::track_state::TrackState;
use crate::error::{Error, Result};
use crate::os::fork;
use crate::profiler::collect::Collector;
use crate::profiler::model::EndPoint;
use crate::timeline::Timeline;
use std::borrow::Cow;
use std::sync::Arc;

/// A stream or queue that a [`Profiler`](crate::Profiler) follows, under a name.
#[derive(Debug)]
pub struct Track<T> {
    state: TrackState,
    timeline: T,
}

impl<T: Timeline> Track<T> {
    pub(crate) fn new(collector: &Arc<Collector>, name: &str, timeline: T) -> Result<Self> {
        Ok(Self { state: TrackState::new(collector, name, &timeline)?, timeline })
    }

    /// Returns the track's index, which `Track`s of the same name and stream share.
    pub(super) fn index(&self) -> usize {
        self.state.label.index
    }

    /// Marks the work so far. Returns `None` if a capture was in the way.
    pub(super) fn mark(&self) -> Result<Option<EndPoint>> {
        EndPoint::behind(self.timeline.as_timeline(), &self.state.device.probes)
    }

    /// Returns the stream or queue.
    pub fn timeline(&self) -> &T {
        &self.timeline
    }

    /// Starts a scope, which covers the work queued here until it ends. Scopes may nest.
    ///
    /// On a stream that is being captured, the scope becomes part of the graph, and each replay
    /// gives a span. It must end in the same capture. The first such scope in a context loads a
    /// kernel, which can wait for the device.
    ///
    /// A name of over 256 bytes is cut, and ends with a hash of the whole.
    #[inline(always)]
    pub fn scope(&self, name: impl Into<Cow<'static, str>>) -> Result<Scope<'_>, Error> {
        fork::check("Track::scope")?;
        Scope::start(&self.state, self.timeline.as_timeline(), name)
    }

    /// Names the work that follows in the open scope, for a report of a hang, and times nothing.
    /// With `None`, the work is the scope's own again. It is for `cuda_event.torch`, and does
    /// nothing in a capture, or on a stream that cannot be shared.
    #[doc(hidden)]
    pub fn waypoint(&self, name: Option<Arc<str>>) -> Result<(), Error> {
        fork::check("Track::waypoint")?;
        match (&self.state.share, self.timeline.as_timeline().stream()) {
            (Some(share), Some(stream)) if self.state.pipeline().is_enabled() => {
                share.waypoints.add(stream, name).inspect_err(|error| self.state.notice(error))
            }
            _ => Ok(()),
        }
    }

    /// Makes later work here wait for the end of a scope, on the device.
    ///
    /// The trace has an arrow from that scope to the next one on this track. The end of a captured
    /// scope makes an edge in its graph, which forks this stream or joins the other back.
    ///
    /// # Errors
    ///
    /// [`Capturing`](crate::ErrorKind::Capturing) if this stream is and the scope was not, and
    /// [`CapturedEvent`](crate::ErrorKind::CapturedEvent) once the scope's capture has ended.
    pub fn wait_for(&self, end: &ScopeEnd) -> Result<(), Error> {
        fork::check("Track::wait_for")?;
        let waited = self.state.wait_for(self.timeline.as_timeline(), end);
        waited.inspect_err(|error| self.state.notice(error))
    }
}
