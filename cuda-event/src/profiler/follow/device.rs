//! Follows all the streams and replays of one device, and notices when it faults.

use super::findings::Findings;
use super::lane::Lane;
use super::replays::Replays;
use super::stream::StreamProgress;
use crate::error::{Error, ErrorKind};
use crate::os::lock::unpoisoned;
use crate::profiler::inbox::{Boundary, BoundaryKind};
use crate::profiler::model::{Device, Label, Running};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

/// The clocks are still renewed for this long after the last news, ready for more.
const STAY_ANCHORED: Duration = Duration::from_secs(1);

pub struct DeviceProgress {
    pub device: Arc<Device>,
    /// The streams with unfinished scopes, by the index of their track.
    streams: BTreeMap<usize, Vec<TrackStream>>,
    replays: Option<Replays>,
    pub fault: Option<Fault>,
    /// When a stream or a replay was last seen to move.
    last_news: Option<Instant>,
}

/// One of a track's streams. Only a track on the per-thread handle has more than one.
struct TrackStream {
    thread: Option<ThreadId>,
    progress: StreamProgress,
}

/// A device's first fault, and what was unfinished then.
#[derive(Clone)]
pub struct Fault {
    pub error: Error,
    pub running: Vec<Running>,
    pub waiting: Vec<Arc<Label>>,
}

impl DeviceProgress {
    pub(super) fn new(device: Arc<Device>) -> Self {
        Self { device, streams: BTreeMap::new(), replays: None, fault: None, last_news: None }
    }

    pub(super) fn add(&mut self, boundary: Boundary, findings: &mut Findings) {
        let Some(track) = &boundary.label.track else { return };
        let thread = boundary.label.thread.id().filter(|_| track.key.is_per_thread);
        let streams = self.streams.entry(track.index).or_default();
        let index =
            streams.iter().position(|stream| stream.thread == thread).unwrap_or_else(|| {
                streams.push(TrackStream { thread, progress: StreamProgress::default() });
                streams.len() - 1
            });
        streams[index].progress.add(boundary, findings);
    }

    fn each_stream(&self) -> impl Iterator<Item = &StreamProgress> {
        self.streams.values().flatten().map(|stream| &stream.progress)
    }

    /// Returns the boundaries that the device has not reached.
    pub fn queued(&self) -> impl Iterator<Item = &Boundary> {
        self.each_stream().flat_map(|stream| &stream.queued)
    }

    pub(super) fn advance(&mut self, enabled: bool, findings: &mut Findings) {
        if self.device.clock.was_reset() {
            if self.queued().any(|boundary| matches!(boundary.kind, BoundaryKind::End(_))) {
                let advice = "the device was reset before a scope was seen to finish";
                let error = Error::new(ErrorKind::ContextDestroyed, "following a scope", advice);
                findings.error.get_or_insert(error);
            }
            return self.drop_scopes_on_streams(findings);
        }
        let moves = findings.moves;
        let anchor = self.device.clock.anchor();
        let mut streams = self.streams.values_mut().flatten();
        let mut outcome =
            streams.try_for_each(|stream| stream.progress.advance(anchor.as_ref(), findings));
        drop(anchor);
        self.streams.retain(|_, streams| {
            streams.retain(|stream| !stream.progress.is_idle());
            !streams.is_empty()
        });
        if self.fault.is_none() {
            outcome = outcome.and_then(|()| self.device.check_for_fault());
            // The log is read after that check, so that it has all that ran before a fault.
            if let Some(opened) = self.device.replay_log.get() {
                let replays = self.replays.get_or_insert_with(|| Replays::new(opened.clone()));
                if enabled { replays.advance(findings) } else { replays.learn_new_scopes() }
            }
        }
        if findings.moves != moves {
            self.last_news = Some(Instant::now());
        }
        if let Some(error) = outcome.err().filter(|error| error.kind() == ErrorKind::DeviceFault) {
            self.abandon(error, findings);
        }
    }

    fn abandon(&mut self, error: Error, findings: &mut Findings) {
        findings.error.get_or_insert_with(|| error.clone());
        if self.fault.is_none() {
            let running = self.running(Instant::now());
            self.fault = Some(Fault { error, running, waiting: self.waiting(None) });
        }
        findings.dropped += self.replays.as_mut().map_or(0, Replays::abandon) as u64;
        self.drop_scopes_on_streams(findings);
    }

    fn drop_scopes_on_streams(&mut self, findings: &mut Findings) {
        for stream in std::mem::take(&mut self.streams).into_values().flatten() {
            stream.progress.abandon(findings);
        }
    }

    pub fn skip_replays(&mut self) {
        self.replays.iter_mut().for_each(Replays::skip);
    }

    /// Whether the replay log must be polled. Nobody tells us when a graph is launched.
    pub fn needs_polling(&self, enabled: bool) -> bool {
        let opened = self.device.replay_log.get();
        opened.is_some_and(|it| enabled || !unpoisoned(it.newly_captured.lock()).is_empty())
    }

    pub fn running(&self, now: Instant) -> Vec<Running> {
        let replays = self.replays.iter().flat_map(Replays::under_way).map(|(_, replay)| replay);
        let on_streams = self.each_stream().flat_map(|stream| stream.open.running(now));
        on_streams.chain(replays.flat_map(|replay| replay.open.running(now))).collect()
    }

    /// Whether the replay log has entries that the next round will read.
    pub fn has_unread_entries(&self) -> bool {
        match &self.replays {
            Some(replays) => replays.has_news(),
            None => self
                .device
                .replay_log
                .get()
                .is_some_and(|it| it.log.ring().has_news(it.first_entry)),
        }
    }

    /// Whether there may soon be a time to place. Renewing the clocks runs work on the device, which
    /// takes it away from other processes, so an idle profiler must not.
    pub fn is_in_use(&self) -> bool {
        self.queued().next().is_some()
            || self.last_news.is_some_and(|at| at.elapsed() < STAY_ANCHORED)
    }

    /// Returns the streams and replays that have unfinished scopes.
    pub fn lanes(&self) -> impl Iterator<Item = Lane<'_>> {
        let replays = self.replays.iter().flat_map(Replays::under_way);
        replays
            .map(|(_, replay)| Lane::of_replay(replay))
            .chain(self.each_stream().filter_map(Lane::of_stream))
    }

    /// Returns the scopes that have yet to start, on one track or on all.
    pub fn waiting(&self, track: Option<usize>) -> Vec<Arc<Label>> {
        let is_wanted = |index| track.is_none() || index == track;
        let mut waiting = Vec::new();
        if let Some(replays) = &self.replays {
            // Copies of one graph would list the same scopes again.
            let mut listed = HashSet::new();
            for (sequence, replay) in replays.under_way() {
                if is_wanted(Some(sequence.track)) && listed.insert(sequence) {
                    waiting.extend(replays.not_started(sequence, replay));
                }
            }
        }
        let starts =
            self.queued().filter(|boundary| matches!(boundary.kind, BoundaryKind::Start(_)));
        let labels =
            starts.map(|boundary| &boundary.label).filter(|label| is_wanted(label.track_index()));
        waiting.extend(labels.cloned());
        waiting
    }
}
