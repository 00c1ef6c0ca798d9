//! A track's timeline, which the profiler may mark for as long as the track allows.

use super::end_point::EndPoint;
use super::waypoints::Waypoints;
use crate::cuda::{AsStream, Context};
use crate::error::{ErrorKind, Result};
use crate::os::lock::unpoisoned;
use crate::profiler::cuda::{IdleQuestion, Probe, Probes};
use crate::sys::CU_STREAM_PER_THREAD;
use crate::timeline::{BorrowedTimeline, Timeline};
use crate::wait::{Completion, Wait, WaitPolicy};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// An idle stream passes an event within this time, even on a device that processes share.
const TIME_TO_PASS: Duration = Duration::from_millis(10);

/// It holds nothing once it has been revoked.
pub struct SharedTimeline {
    share: Mutex<Option<(Share, Arc<Probes>)>>,
    question: IdleQuestion,
    pub waypoints: Waypoints,
}

/// What a stream says of its work.
#[derive(Clone)]
pub enum Load {
    Idle,
    /// It has work, but cannot be marked, so it may or may not be getting through that.
    Busy,
    /// It has yet to pass this probe.
    Before(Probe),
    /// It has passed the probe of the last answer, and has yet to pass this one.
    MovedOn(Probe),
}

enum Share {
    Stream(Arc<dyn AsStream + Send + Sync>),
    /// Each thread reaches only its own stream.
    PerThread(Context),
    #[cfg(feature = "opencl")]
    Queue(crate::opencl::Queue),
}

impl SharedTimeline {
    /// Returns `None` for a stream that is only borrowed, since that may be gone at any time.
    pub fn of(timeline: &impl Timeline, probes: &Arc<Probes>) -> Result<Option<Arc<Self>>> {
        let share = match timeline.as_timeline() {
            BorrowedTimeline::Cuda(stream) if stream.as_raw() == CU_STREAM_PER_THREAD => {
                Some(Share::PerThread(stream.context()?))
            }
            BorrowedTimeline::Cuda(_) => timeline.share_timeline().map(Share::Stream),
            #[cfg(feature = "opencl")]
            BorrowedTimeline::OpenCl(queue) => Some(Share::Queue(queue.clone())),
        };
        let new = |share| Self {
            share: Mutex::new(Some((share, probes.clone()))),
            question: IdleQuestion::default(),
            waypoints: Waypoints::default(),
        };
        Ok(share.map(new).map(Arc::new))
    }

    /// Returns `None` if the stream cannot be asked. `earlier` is the probe of the last answer.
    ///
    /// It can block, as `Probes::record` does.
    pub fn load(&self, earlier: Option<Probe>) -> Option<Load> {
        let share = unpoisoned(self.share.lock());
        let Some((Share::Stream(stream), probes)) = &*share else { return None };
        let stream = stream.as_stream();
        if stream.is_created() {
            let is_alive = !stream.context().ok()?.was_reset();
            let is_idle = is_alive.then(|| self.question.ask(stream))??;
            return Some(if is_idle { Load::Idle } else { Load::Busy });
        }
        let has_moved = earlier.as_ref().map(Probe::is_complete).transpose().ok()?;
        if has_moved == Some(false) {
            return earlier.map(Load::Before);
        }
        // The legacy stream's probe is in a stream of our own, so it harms no capture.
        let probe = probes.record(stream).ok()??;
        match Wait::new().policy(WaitPolicy::Sleep).timeout(TIME_TO_PASS).one(&probe.event) {
            Ok(()) => Some(Load::Idle),
            Err(error) if error.kind() != ErrorKind::TimedOut => None,
            Err(_) if has_moved.is_some() => Some(Load::MovedOn(probe)),
            Err(_) => Some(Load::Before(probe)),
        }
    }

    /// Marks the work so far, and gives `take` the result, unless the timeline has been revoked.
    /// Whatever `take` drops is gone before `revoke` can return.
    pub fn mark<T>(&self, take: impl FnOnce(Result<Option<EndPoint>>) -> T) -> Option<T> {
        let shared = unpoisoned(self.share.lock());
        let (share, probes) = shared.as_ref()?;
        let behind = |stream: &dyn AsStream| {
            EndPoint::behind(BorrowedTimeline::Cuda(stream.as_stream()), probes)
        };
        Some(take(match share {
            Share::Stream(stream) => behind(stream),
            Share::PerThread(context) => behind(&context.per_thread_stream()),
            #[cfg(feature = "opencl")]
            Share::Queue(queue) => EndPoint::behind(BorrowedTimeline::OpenCl(queue), probes),
        }))
    }

    /// Waits for any use that is under way, and lets go of the timeline.
    pub fn revoke(&self) {
        self.waypoints.clear();
        let _dropped_unlocked = unpoisoned(self.share.lock()).take();
    }
}

impl fmt::Debug for SharedTimeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTimeline").finish_non_exhaustive()
    }
}
