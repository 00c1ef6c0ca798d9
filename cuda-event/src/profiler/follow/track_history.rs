//! The last few spans of each track, for reports of stalls.

use crate::profiler::model::{Label, MAX_LIVE_TRACKS, Span};
use hashlink::LruCache;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

const RECENT_SPANS: usize = 4;

#[derive(Clone, Debug)]
pub struct Finished {
    pub label: Arc<Label>,
    pub duration: Duration,
}

#[derive(Default)]
pub(crate) struct TrackHistory {
    pub recent: VecDeque<Finished>,
    /// The count of moves when it last finished a span.
    pub last_move: u64,
}

/// Tracks come and go, so those that have been idle the longest are forgotten.
pub(crate) struct TrackHistories(LruCache<usize, TrackHistory>);

impl TrackHistories {
    pub fn new() -> Self {
        Self(LruCache::new(2 * MAX_LIVE_TRACKS))
    }

    /// Returns the history of the scope's track.
    pub fn of(&self, scope: &Label) -> Option<&TrackHistory> {
        self.0.peek(&scope.track_index()?)
    }

    /// Returns the history of the track that finished a span last.
    pub fn latest(&self) -> Option<&TrackHistory> {
        self.0.iter().next_back().map(|(_, history)| history)
    }

    pub fn add(&mut self, span: &Span, this_move: u64) {
        let Some(track) = span.label.track_index() else { return };
        let mut history = self.0.remove(&track).unwrap_or_default();
        if history.recent.len() == RECENT_SPANS {
            history.recent.pop_front();
        }
        history.recent.push_back(Finished { label: span.label.clone(), duration: span.duration });
        history.last_move = this_move;
        self.0.insert(track, history);
    }
}
