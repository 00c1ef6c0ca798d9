//! The part of a track that its scopes use, whatever the type of its timeline.

use super::scope_end::ScopeEnd;
use crate::cuda::StreamExt;
use crate::cuda::capture::CapturedNode;
use crate::cuda::driver::is;
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::profiler::collect::{Collector, Pipeline};
use crate::profiler::cuda::Site;
use crate::profiler::inbox::Boundary;
use crate::profiler::model::{Device, EndPoint, SharedTimeline, TrackKey, TrackLabel};
use crate::sys::{CU_STREAM_PER_THREAD, CUresult};
use crate::text::clip_name;
use crate::timeline::{BorrowedTimeline, Stamp, Timeline, mixed_back_ends};
use crate::wait::Completion;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

/// Further waits still hold the stream, but are only counted.
const MAX_ARROWS: usize = 64;

/// The scopes that a track has waited for since its last scope.
#[derive(Default)]
pub(super) struct Causes {
    pub ids: Vec<u64>,
    pub dropped: u64,
}

/// It counts towards the limit on tracks until it is dropped.
pub(super) struct TrackState {
    pub label: Arc<TrackLabel>,
    pub device: Arc<Device>,
    pub share: Option<Arc<SharedTimeline>>,
    causes: Mutex<Causes>,
    /// On the per-thread handle, a wait holds only the stream of the thread that made it. This
    /// stamp comes after all the waits so far, so that other threads' scopes can follow them too.
    after_waits: Mutex<Option<ThreadStamp>>,
    /// The kernel of the last end that was captured, and that scope's site.
    pub last_captured_end: Mutex<Option<(CapturedNode, Site)>>,
    pub collector: Arc<Collector>,
}

#[derive(Clone)]
struct ThreadStamp {
    thread: ThreadId,
    stamp: Stamp,
}

impl TrackState {
    pub fn new(collector: &Arc<Collector>, name: &str, given: &impl Timeline) -> Result<Self> {
        let timeline = given.as_timeline();
        let stream = timeline.stream();
        stream.map_or(Ok(()), |stream| stream.check_thread())?;
        collector.start_thread()?;
        let device = collector.pipeline.device_of(timeline)?;
        let share = SharedTimeline::of(given, &device.probes)?;
        let key = TrackKey {
            name: clip_name(name.into()).into(),
            device: Some(device.id),
            timeline_address: timeline.address(),
            is_per_thread: stream.is_some_and(|stream| stream.as_raw() == CU_STREAM_PER_THREAD),
        };
        Ok(Self {
            label: unpoisoned(collector.pipeline.tracks.lock()).acquire(key, share.clone())?,
            device,
            share,
            causes: Mutex::default(),
            after_waits: Mutex::default(),
            last_captured_end: Mutex::default(),
            collector: collector.clone(),
        })
    }

    #[inline]
    pub fn pipeline(&self) -> &Pipeline {
        &self.collector.pipeline
    }

    pub fn send(&self, boundary: Boundary) {
        if self.pipeline().boundaries.push(self.label.index, boundary) {
            self.pipeline().activity.wake();
        }
        self.collector.wake_if_idle();
    }

    /// Wakes the profiler's threads if a launching thread has met a fault, so that it is reported.
    #[cold]
    pub fn notice(&self, error: &Error) {
        if error.kind() == ErrorKind::DeviceFault {
            self.pipeline().activity.wake();
        }
    }

    pub fn wait_for(&self, timeline: BorrowedTimeline<'_>, end: &ScopeEnd) -> Result<()> {
        match &end.point {
            EndPoint::Recorded(stamp) => {
                timeline.wait_for(stamp)?;
                self.share_waits_with_other_threads(timeline)?;
            }
            EndPoint::Probed(probe) => {
                let stream = timeline.stream().ok_or_else(mixed_back_ends)?;
                let _entered = stream.enter()?;
                stream.refuse_capture("Track::wait_for")?;
                stream.wait_event(&probe.event)?;
                stream.put_behind(&*stream.state()?, &probe.waits_ahead)?;
                self.share_waits_with_other_threads(timeline)?;
            }
            EndPoint::Captured(event) => {
                let stream = timeline.stream().ok_or_else(mixed_back_ends)?;
                stream.wait_event(event).map_err(explain_ended_capture)?;
            }
        }
        let mut causes = unpoisoned(self.causes.lock());
        if causes.ids.len() < MAX_ARROWS {
            causes.ids.extend(end.id);
        } else {
            causes.dropped += u64::from(end.id.is_some());
        }
        Ok(())
    }

    fn share_waits_with_other_threads(&self, timeline: BorrowedTimeline<'_>) -> Result<()> {
        if !self.label.key.is_per_thread {
            return Ok(());
        }
        let mut after_waits = unpoisoned(self.after_waits.lock());
        after_waits.iter().try_for_each(|earlier| timeline.wait_for(&earlier.stamp))?;
        let stamp = timeline.stamp(None)?;
        *after_waits = Some(ThreadStamp { thread: thread::current().id(), stamp });
        Ok(())
    }

    /// Makes this thread's stream wait for what the track was told to wait for on any thread.
    #[cold]
    pub fn follow_shared_waits(&self, timeline: BorrowedTimeline<'_>) -> Result<()> {
        let after_waits = unpoisoned(self.after_waits.lock()).clone();
        match after_waits.filter(|after| after.thread != thread::current().id()) {
            // A graph cannot wait for a stamp, and a finished one needs no wait.
            Some(ThreadStamp { stamp, .. }) if !stamp.is_complete()? => timeline.wait_for(&stamp),
            _ => Ok(()),
        }
    }

    /// Marks the timeline if it needs that, and no other `Track` is left through which a wait could.
    fn leave_a_mark(&self) {
        let TrackLabel { key, unmarked, .. } = &*self.label;
        let stream = self.label.stream_number();
        let mut tracks = unpoisoned(self.pipeline().tracks.lock());
        let has_twin = tracks.begin_release(key) && !key.is_per_thread;
        // A graph may have been launched on any track of a device that has captured scopes.
        let may_have_replays = || {
            self.device.replay_log.get().is_some()
                && (key.is_per_thread || !tracks.reaches_timeline(key))
        };
        if has_twin || !(unmarked.streams().contains(&stream) || may_have_replays()) {
            return;
        }
        drop(tracks);
        let note = unmarked.before_mark(stream);
        let ends = &self.pipeline().unrecorded_ends;
        if self.share.as_ref().is_some_and(|share| ends.mark(&self.label, share)) {
            unmarked.after_mark(note);
        }
        unmarked.forget_captures(|other| other == stream);
    }

    pub fn take_causes(&self) -> Causes {
        std::mem::take(&mut *unpoisoned(self.causes.lock()))
    }
}

/// Once its capture has ended, the driver calls a captured event an invalid value.
fn explain_ended_capture(error: Error) -> Error {
    if !is(&error, CUresult::CUDA_ERROR_INVALID_VALUE) {
        return error;
    }
    let advice = "the scope's capture has ended; wait for a marker after the graph's launch";
    error.explained(ErrorKind::CapturedEvent, advice)
}

impl Drop for TrackState {
    fn drop(&mut self) {
        if !fork::in_child() {
            self.leave_a_mark();
            unpoisoned(self.pipeline().tracks.lock()).release(&self.label.key, self.share.as_ref());
            self.share.iter().for_each(|share| share.revoke());
        }
    }
}

impl fmt::Debug for TrackState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.label.key.name.fmt(f)
    }
}
