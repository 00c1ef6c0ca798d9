//! One replay of one sequence of captured scopes.
//!
//! Several copies of a graph can run at once, and their entries mingle in the log. An entry belongs
//! to a replay that has not yet come so far in the sequence. If there are several, it belongs to the
//! one whose last grid id is the nearest below its own.

use super::open_scopes::{OpenScope, OpenScopes};
use crate::profiler::cuda::LogEntry;
use crate::profiler::model::{Label, Moment, next_id};
use std::sync::Arc;
use std::time::Duration;

pub(super) struct Replay {
    /// Each has the time of its start.
    pub open: OpenScopes<u64>,
    /// The scope of its latest entry.
    pub reached: Arc<Label>,
    /// Where that entry stands in the sequence.
    pub order: u64,
    grid: u64,
    /// See `Findings::next_move`.
    pub last_move: u64,
    /// The time and the moment of the outermost open scope's start. Those inside it are placed from
    /// there, since a change of anchor could put them outside it.
    origin: (u64, Moment),
    /// The latest time that one of its spans covers.
    covered_until: u64,
}

impl Replay {
    pub fn new(reached: Arc<Label>, entry: LogEntry, moment: Moment) -> Self {
        Self {
            open: OpenScopes::default(),
            reached,
            order: 0,
            grid: entry.grid,
            last_move: 0,
            origin: (entry.time(), moment),
            covered_until: 0,
        }
    }

    /// Returns the index of the replay that an entry continues, given its place in the sequence.
    pub fn find(replays: &[Self], order: u64, entry: LogEntry) -> Option<usize> {
        let behind = replays.iter().enumerate().filter(|(_, replay)| replay.order < order);
        behind
            .min_by_key(|(_, replay)| entry.grid.wrapping_sub(replay.grid))
            .map(|(index, _)| index)
    }

    pub fn reach(&mut self, label: &Arc<Label>, order: u64, entry: LogEntry, this_move: u64) {
        self.reached = label.clone();
        self.order = order;
        self.grid = entry.grid;
        self.last_move = this_move;
    }

    /// Opens the scope that it has just reached.
    pub fn start(&mut self, time: u64, moment: Moment) {
        if self.open.is_empty() {
            self.origin = (time, moment);
        }
        let (origin_time, origin) = self.origin;
        let started = origin.later_by(Duration::from_nanos(time.saturating_sub(origin_time)));
        self.open.open(self.reached.clone(), next_id(), started, time);
    }

    /// Closes that scope, and returns it with its length. `overhead` is what its stamps add.
    pub fn end(
        &mut self,
        time: u64,
        overhead: u64,
        is_sampled: bool,
    ) -> Option<(OpenScope<u64>, Duration)> {
        let scope = self.open.close(&self.reached, is_sampled)?;
        // A span is never negative, and never ends before one inside it does.
        self.covered_until = time.saturating_sub(overhead).max(scope.start).max(self.covered_until);
        let length = Duration::from_nanos(self.covered_until - scope.start);
        Some((scope, length))
    }
}
