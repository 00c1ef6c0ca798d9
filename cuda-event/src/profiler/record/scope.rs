//! The guard for a stretch of a track's work.
//!
//! On a running timeline, a scope's start and end each record a stamp, and send it to the inbox.
//! In a capture, each adds a kernel to the graph instead, which writes to the replay log. A start
//! that comes straight after an end shares that kernel.

use super::host_side::HostSide;
use super::scope_end::ScopeEnd;
use super::track_state::TrackState;
use crate::cuda::{BorrowedStream, Event, EventFlags, StreamExt};
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::profiler::cuda::{ReplayLog, Site};
use crate::profiler::inbox::{Boundary, BoundaryKind};
use crate::profiler::model::{
    CapturedScope, DROPPED_ARROWS, EndPoint, Sequence, StreamNumber, next_id,
};
use crate::timeline::{BorrowedTimeline, Stamp};
use std::borrow::Cow;
use std::fmt::{self, Display};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Instant;

/// A named stretch of a [`Track`](crate::Track)'s work. It ends when dropped.
#[must_use = "a scope ends when it is dropped"]
pub struct Scope<'a> {
    track: &'a TrackState,
    timeline: BorrowedTimeline<'a>,
    stream: StreamNumber,
    /// `None` if the profiler was off. It is boxed to keep such a scope small.
    recording: Option<Box<Recording<'a>>>,
}

struct Recording<'a> {
    host: HostSide,
    start: Start<'a>,
    causes: Box<[u64]>,
}

enum Start<'a> {
    Stamped(Stamp),
    Captured {
        stream: BorrowedStream<'a>,
        capture: u64,
        site: Site,
        starts_at_end_of: Option<Site>,
        earlier_runs: u32,
    },
    /// Too many scopes were unfinished. It gives no span, but waits still cover its end.
    Refused,
}

impl<'a> Scope<'a> {
    /// This is inlined so that a scope that records nothing is never copied through memory.
    #[inline(always)]
    pub(super) fn start(
        track: &'a TrackState,
        timeline: BorrowedTimeline<'a>,
        name: impl Into<Cow<'static, str>>,
    ) -> Result<Self> {
        let notice = |error: &Error| track.notice(error);
        if track.label.key.is_per_thread {
            track.follow_shared_waits(timeline).inspect_err(notice)?;
        }
        let mut recording = None;
        // A graph is captured once, and may be replayed after the profiler is switched on.
        if track.pipeline().is_enabled() || is_capturing(timeline).inspect_err(notice)? {
            recording = Some(Recording::start(track, timeline, name.into()).inspect_err(notice)?);
        }
        Ok(Self { track, timeline, stream: track.label.stream_number(), recording })
    }

    /// Attaches a value to the span, such as the batch size. Giving a key again replaces it.
    ///
    /// A scope keeps its first 8 keys, and counts the values of others in the argument
    /// `dropped_args`. A value of over 256 bytes is cut and ends with dots, and so long a key with
    /// a hash. Nothing is formatted while the profiler is off.
    pub fn arg(&mut self, key: &str, value: impl Display) -> &mut Self {
        if let Some(recording) = &mut self.recording {
            recording.host.set_argument(key, &value);
        }
        self
    }

    /// Says that this scope stands for others that were not opened, to save their cost.
    ///
    /// The table then takes its share from just those spans around it that hold such scopes.
    pub fn mark_sampled(&mut self) -> &mut Self {
        if let Some(recording) = &mut self.recording {
            recording.host.is_sampled = true;
        }
        self
    }

    /// Ends the scope, and returns its end for other tracks or the host to wait for.
    ///
    /// The end is recorded even while the profiler is off.
    ///
    /// # Errors
    ///
    /// Reports a failure that dropping would only count in [`dropped`](crate::Profile::dropped).
    /// That includes a capture that began or ended inside the scope, and a per-thread stream that
    /// is not the one on which the scope started.
    pub fn end(self) -> Result<ScopeEnd, Error> {
        // Finishing takes all that the scope owns.
        ManuallyDrop::new(self).finish(true).map(|end| end.expect("an end was asked for"))
    }

    /// Counts the scope as dropped, with no use of its stream. A binding calls this if the stream
    /// has been closed under it.
    #[doc(hidden)]
    pub fn abandon(self) {
        self.forget(BoundaryKind::Abandoned);
    }

    /// Takes the scope back, with no use of its stream. It gives no span, and is not counted.
    pub fn cancel(self) {
        self.forget(BoundaryKind::Cancelled);
    }

    fn forget(self, kind: BoundaryKind) {
        let mut this = ManuallyDrop::new(self);
        let Some(recording) = this.recording.take().filter(|_| !fork::in_child()) else { return };
        let label = recording.host.label.clone();
        match recording.start {
            Start::Stamped(stamp) => this.track.send(Boundary { label, stamp, kind }),
            Start::Captured { .. } if matches!(kind, BoundaryKind::Abandoned) => {
                this.track.pipeline().boundaries.count_dropped()
            }
            Start::Captured { .. } | Start::Refused => {}
        }
    }

    /// A captured scope's end is made only if `needs_end`, since that takes an event of its own.
    fn finish(&mut self, needs_end: bool) -> Result<Option<ScopeEnd>> {
        fork::check("Scope::end")?;
        let unmarked = &self.track.label.unmarked;
        let recording = self.recording.take();
        if recording.as_ref().is_some_and(|it| matches!(it.start, Start::Captured { .. })) {
            unmarked.note_captured_scope(self.stream);
            return self.record_end(recording, needs_end);
        }
        let note = unmarked.before_mark(self.stream);
        let end = self.record_end(recording, needs_end);
        match end {
            Ok(_) => unmarked.after_mark(note),
            Err(_) => unmarked.note_dropped_scope(self.stream),
        }
        end
    }

    #[inline]
    fn record_end(
        &self,
        recording: Option<Box<Recording<'a>>>,
        needs_end: bool,
    ) -> Result<Option<ScopeEnd>> {
        let Some(Recording { mut host, start, causes }) = recording.map(|recording| *recording)
        else {
            return self.end_without_span().map(Some);
        };
        let id = Some(host.label.id);
        let point = match start {
            Start::Refused => return self.end_without_span().map(Some),
            Start::Stamped(start) => {
                // The record comes first, or a delay in it would pass for work of the device's.
                let stamp = self.check_thread().and_then(|()| self.timeline.stamp(None));
                let (ending, label) = (host.end(causes), host.label);
                match stamp {
                    Ok(stamp) => {
                        let point = needs_end.then(|| EndPoint::Recorded(stamp.clone()));
                        self.track.send(Boundary { label, stamp, kind: BoundaryKind::End(ending) });
                        point
                    }
                    Err(error) => {
                        self.track.send(Boundary {
                            label,
                            stamp: start,
                            kind: BoundaryKind::Abandoned,
                        });
                        return Err(error);
                    }
                }
            }
            Start::Captured {
                stream,
                capture,
                site,
                starts_at_end_of,
                earlier_runs: counted_runs,
            } => {
                let sequence = Sequence { track: self.track.label.index, capture };
                let scope = CapturedScope {
                    ending: host.end(causes),
                    label: host.label,
                    site,
                    starts_at_end_of,
                    sequence,
                    end_order: next_id(),
                    counted_runs,
                };
                end_in_capture(self.track, stream, scope).inspect_err(|error| {
                    self.track.pipeline().boundaries.count_dropped();
                    self.track.notice(error);
                })?;
                needs_end.then(|| record_edge(stream)).transpose()?
            }
        };
        Ok(point.map(|point| ScopeEnd { id, point }))
    }

    fn end_without_span(&self) -> Result<ScopeEnd> {
        self.check_thread()?;
        let ends = &self.track.pipeline().unrecorded_ends;
        let stamped = ends.stamp(&self.track.label, self.timeline);
        let stamp = stamped.inspect_err(|error| self.track.notice(error))?;
        Ok(ScopeEnd { id: None, point: EndPoint::Recorded(stamp) })
    }

    fn check_thread(&self) -> Result<()> {
        if self.stream != self.track.label.stream_number() {
            let advice = "a scope on a per-thread stream ended on another thread than it started \
                          on; end it on the same thread, or use a created stream";
            return Err(Error::new(ErrorKind::InvalidArgument, "Scope::end", advice));
        }
        Ok(())
    }
}

impl<'a> Recording<'a> {
    fn start(
        track: &TrackState,
        timeline: BorrowedTimeline<'a>,
        name: Cow<'static, str>,
    ) -> Result<Box<Self>> {
        let mut host = HostSide::start(name, Some(track.label.clone()));
        let boundaries = &track.pipeline().boundaries;
        if boundaries.is_full() && !is_capturing(timeline)? {
            boundaries.count_dropped();
            return Ok(Box::new(Self { host, start: Start::Refused, causes: Box::default() }));
        }
        // Stamping checks for a capture anyway, so asking first would cost each scope a call.
        let start = match (timeline.stamp(None), timeline.stream()) {
            (Ok(stamp), _) => {
                let label = host.label.clone();
                let kind = BoundaryKind::Start(Instant::now());
                track.send(Boundary { label, stamp: stamp.clone(), kind });
                Start::Stamped(stamp)
            }
            (Err(error), Some(stream)) if error.kind() == ErrorKind::Capturing => {
                start_in_capture(track, stream, stream.capture()?.ok_or(error)?.id)?
            }
            (Err(error), _) => return Err(error),
        };
        let causes = track.take_causes();
        if causes.dropped > 0 {
            host.set_argument(DROPPED_ARROWS, &causes.dropped);
        }
        Ok(Box::new(Self { host, start, causes: causes.ids.into() }))
    }
}

#[inline]
fn is_capturing(timeline: BorrowedTimeline<'_>) -> Result<bool> {
    timeline.stream().map_or(Ok(false), |stream| stream.is_capturing())
}

#[cold]
fn start_in_capture<'a>(
    track: &TrackState,
    stream: BorrowedStream<'a>,
    capture: u64,
) -> Result<Start<'a>> {
    let log = &track.device.open_replay_log(stream)?.log;
    let site = log.new_site(capture);
    let last_end = *unpoisoned(track.last_captured_end.lock());
    let shared = last_end.filter(|(node, _)| stream.last_captured_node() == Some(*node));
    let starts_at_end_of = shared.map(|(_, site)| site);
    if starts_at_end_of.is_none() {
        ReplayLog::queue_entry(stream, site, false)?;
    }
    Ok(Start::Captured {
        stream,
        capture,
        site,
        starts_at_end_of,
        earlier_runs: log.runs(site.slot),
    })
}

#[cold]
fn end_in_capture(
    track: &TrackState,
    stream: BorrowedStream<'_>,
    scope: CapturedScope,
) -> Result<()> {
    if stream.capture()?.is_none_or(|capture| capture.id != scope.sequence.capture) {
        let advice =
            "the scope started in a capture that this stream has left; end the scope first";
        return Err(Error::new(ErrorKind::NotCapturing, "Scope::end", advice));
    }
    ReplayLog::queue_entry(stream, scope.site, true)?;
    let last_end = stream.last_captured_node().map(|node| (node, scope.site));
    *unpoisoned(track.last_captured_end.lock()) = last_end;
    unpoisoned(track.device.open_replay_log(stream)?.newly_captured.lock()).push(scope);
    track.collector.wake_if_idle();
    Ok(())
}

/// A marker will not do here, since a captured event must never enter the pool.
fn record_edge(stream: BorrowedStream<'_>) -> Result<EndPoint> {
    let event = Event::with_flags(&stream.context()?, EventFlags::DISABLE_TIMING)?;
    event.record(stream)?;
    Ok(EndPoint::Captured(Arc::new(event)))
}

impl Drop for Scope<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.recording.is_some() {
            // A failure is counted as a dropped scope.
            let _ = self.finish(false);
        } else {
            self.track.label.unmarked.note_dropped_scope(self.stream);
        }
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.recording.as_ref().map(|recording| &recording.host.label.name);
        f.debug_struct("Scope").field("name", &name).field("track", self.track).finish()
    }
}
