//! What a profiler keeps for each device that it has a track on.

use super::captured::CapturedScope;
use super::clock::DeviceClock;
use crate::cuda::BorrowedStream;
use crate::error::Result;
use crate::profiler::cuda::{Probes, ReplayLog};
use crate::timeline::{BorrowedTimeline, DeviceId};
use std::sync::{Arc, Mutex, OnceLock};

pub struct Device {
    pub id: DeviceId,
    /// The clock's timeline keeps the context alive.
    pub clock: DeviceClock,
    /// This is opened for the first captured scope.
    pub replay_log: OnceLock<Arc<OpenReplayLog>>,
    pub probes: Arc<Probes>,
}

/// One profiler's use of the replay log, which all the profilers of a context share.
pub struct OpenReplayLog {
    pub log: Arc<ReplayLog>,
    pub clock: DeviceClock,
    /// Earlier entries are from before this profiler captured anything.
    pub first_entry: u64,
    /// The scopes that have been captured since the log was last read.
    pub newly_captured: Mutex<Vec<CapturedScope>>,
}

impl Device {
    pub fn new(id: DeviceId, timeline: BorrowedTimeline<'_>) -> Result<Self> {
        Ok(Self {
            id,
            clock: DeviceClock::new(timeline, None)?,
            replay_log: OnceLock::new(),
            probes: Arc::default(),
        })
    }

    /// `stream` is one of this device's.
    pub fn open_replay_log(&self, stream: BorrowedStream<'_>) -> Result<&OpenReplayLog> {
        if let Some(opened) = self.replay_log.get() {
            return Ok(opened);
        }
        let context = stream.context()?;
        let log = ReplayLog::of(&context)?;
        ReplayLog::calibrate(&context)?;
        let clock = DeviceClock::new(BorrowedTimeline::Cuda(stream), Some(log.clone()))?;
        let first_entry = log.ring().end();
        let opened = OpenReplayLog { log, clock, first_entry, newly_captured: Mutex::default() };
        Ok(self.replay_log.get_or_init(|| Arc::new(opened)))
    }

    pub fn renew_clocks(&self) {
        if self.clock.was_reset() {
            return;
        }
        self.clock.renew();
        self.replay_log.get().inspect(|opened| opened.clock.renew());
    }

    pub fn has_stale_clock(&self) -> bool {
        self.clock.is_stale() || self.replay_log.get().is_some_and(|opened| opened.clock.is_stale())
    }

    /// Asks about a finished marker, since reading the replay log would never meet a fault.
    ///
    /// OpenCL reports a failure only through the commands that it affects.
    pub fn check_for_fault(&self) -> Result<()> {
        let anchor = self.clock.anchor();
        let marker = anchor.as_ref().and_then(|anchor| anchor.stamp.marker());
        marker.map_or(Ok(()), |marker| marker.check_for_fault())
    }
}
