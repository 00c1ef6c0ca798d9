//! What following the devices has yielded, until a round of collection takes it.

use super::track_history::TrackHistories;
use crate::error::Error;
use crate::profiler::model::Span;
use crate::timeline::Stamp;
use std::time::Instant;

/// These limits are reached only while the collector is blocked in the driver, and other threads
/// go on following the devices.
const MAX_SPANS: usize = 262_144;
const MAX_FINISHED_STAMPS: usize = 131_072;

pub(crate) struct Findings {
    pub epoch: Instant,
    pub spans: Vec<Span>,
    pub dropped: u64,
    /// The first error since the user was last given one.
    pub error: Option<Error>,
    /// Dropping a stamp can block, so that is left to the collector.
    pub finished_stamps: Vec<Stamp>,
    /// How many scopes on timelines have ended, and still count as unfinished.
    pub(super) ended_scopes: usize,
    pub tracks: TrackHistories,
    /// Counts up whenever a stream or a replay gets further, on any device. A watchdog compares
    /// these numbers to tell what has moved since its last look.
    pub moves: u64,
}

impl Findings {
    pub fn new(epoch: Instant) -> Self {
        Self {
            epoch,
            spans: Vec::new(),
            dropped: 0,
            error: None,
            finished_stamps: Vec::new(),
            ended_scopes: 0,
            tracks: TrackHistories::new(),
            moves: 0,
        }
    }

    /// Returns a new number, with which a stream or a replay shows that it has moved.
    pub(super) fn next_move(&mut self) -> u64 {
        self.moves += 1;
        self.moves
    }

    pub(super) fn add(&mut self, span: Span) {
        self.tracks.add(&span, self.moves);
        if self.spans.len() < MAX_SPANS {
            self.spans.push(span);
        } else {
            self.dropped += 1;
        }
    }

    /// Returns how many scopes stop counting as unfinished. None does while too many stamps wait
    /// for the collector, so that new scopes are refused before they add events without bound.
    pub(super) fn take_ended_scopes(&mut self) -> usize {
        let has_room = self.finished_stamps.len() <= MAX_FINISHED_STAMPS;
        if has_room { std::mem::take(&mut self.ended_scopes) } else { 0 }
    }
}
