//! What each track has finished: its last few spans, and how long it was busy.

use crate::profiler::model::{Label, MAX_LIVE_TRACKS, Span, TrackSummary};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

const RECENT_SPANS: usize = 4;
/// Past this many, the two oldest stretches become one.
const MAX_STRETCHES: usize = 256;

#[derive(Clone, Debug)]
pub struct Finished {
    pub label: Arc<Label>,
    pub duration: Duration,
}

pub(crate) struct TrackHistory {
    name: Arc<str>,
    pub recent: VecDeque<Finished>,
    /// The count of moves when it last finished a span.
    pub last_move: u64,
    /// Times here are since the profiler's epoch.
    last_end: Duration,
    busy: BusyTime,
    /// The start of what the next summary covers, and the busy time before it.
    period_start: Duration,
    earlier_busy: Duration,
}

#[derive(Default)]
pub(crate) struct TrackHistories {
    by_track: BTreeMap<usize, TrackHistory>,
    last_drain: Option<Duration>,
}

impl TrackHistories {
    /// Returns the history of the scope's track.
    pub fn of(&self, scope: &Label) -> Option<&TrackHistory> {
        self.by_track.get(&scope.track_index()?)
    }

    /// Returns the history of the track that finished a span last.
    pub fn latest(&self) -> Option<&TrackHistory> {
        self.by_track.values().max_by_key(|history| history.last_move)
    }

    pub fn add(&mut self, span: &Span, this_move: u64) {
        let Some(track) = &span.label.track else { return };
        if self.by_track.len() >= 2 * MAX_LIVE_TRACKS {
            self.forget_the_longest_idle();
        }
        let history = self.by_track.entry(track.index).or_insert_with(|| TrackHistory {
            name: track.key.name.clone(),
            recent: VecDeque::new(),
            last_move: 0,
            last_end: Duration::ZERO,
            busy: BusyTime::default(),
            period_start: self.last_drain.unwrap_or(span.start),
            earlier_busy: Duration::ZERO,
        });
        if history.recent.len() == RECENT_SPANS {
            history.recent.pop_front();
        }
        history.recent.push_back(Finished { label: span.label.clone(), duration: span.duration });
        let end = span.start.saturating_add(span.duration);
        history.last_move = this_move;
        history.last_end = history.last_end.max(end);
        history.period_start = history.period_start.min(self.last_drain.unwrap_or(span.start));
        history.busy.add(span.start, end);
    }

    fn forget_the_longest_idle(&mut self) {
        let mut tracks: Vec<_> =
            self.by_track.iter().map(|(track, history)| (history.last_end, *track)).collect();
        tracks.sort_unstable();
        tracks.iter().take(MAX_LIVE_TRACKS).for_each(|(_, track)| _ = self.by_track.remove(track));
    }

    pub fn summaries(&self, now: Duration) -> Vec<TrackSummary> {
        let summary = |history: &TrackHistory| TrackSummary {
            name: history.name.clone(),
            busy: history.busy.total.saturating_sub(history.earlier_busy),
            period: now.saturating_sub(history.period_start),
        };
        self.by_track.values().map(summary).collect()
    }

    pub fn start_period(&mut self, now: Duration) {
        self.last_drain = Some(now);
        for history in self.by_track.values_mut() {
            history.period_start = now;
            history.earlier_busy = history.busy.total;
        }
    }
}

/// The length of the union of some spans, which may nest, cross and come in any order.
#[derive(Default)]
struct BusyTime {
    /// The stretches that the spans cover, in order. No two overlap.
    stretches: VecDeque<Stretch>,
    total: Duration,
}

#[derive(Clone, Copy)]
struct Stretch {
    start: Duration,
    end: Duration,
    /// This is its length, unless old stretches and the gaps between them were merged into it.
    busy: Duration,
}

impl BusyTime {
    fn add(&mut self, start: Duration, end: Duration) {
        let first = self.stretches.partition_point(|old| old.end <= start);
        let last = self.stretches.partition_point(|old| old.start < end).max(first);
        let mut new = Stretch { start, end, busy: end - start };
        for old in self.stretches.drain(first..last) {
            // The part of an old stretch outside the new span keeps its share of busy time.
            let outside = start.saturating_sub(old.start) + old.end.saturating_sub(end);
            if !outside.is_zero() {
                new.busy += old.busy.mul_f64(outside.div_duration_f64(old.end - old.start));
            }
            new.start = new.start.min(old.start);
            new.end = new.end.max(old.end);
            self.total -= old.busy;
        }
        self.total += new.busy;
        self.stretches.insert(first, new);
        if self.stretches.len() > MAX_STRETCHES {
            let oldest = self.stretches[0];
            self.stretches.pop_front();
            self.stretches[0].start = oldest.start;
            self.stretches[0].busy += oldest.busy;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_micros(1);

    #[test]
    fn busy_time_counts_each_moment_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut busy = BusyTime::default();
            let mut covered = [false; 500];
            for _ in 0..random.usize(1..60) {
                let start = random.u32(..470);
                let end = start + random.u32(..30);
                busy.add(start * TICK, end * TICK);
                covered[start as usize..end as usize].fill(true);
            }
            let expected = covered.iter().filter(|covered| **covered).count() as u32;
            assert!(busy.total.abs_diff(expected * TICK) < TICK / 10);
        }
    }

    #[test]
    fn a_span_around_more_stretches_than_are_kept_counts_once() {
        let mut busy = BusyTime::default();
        (0..10_000).for_each(|index| busy.add(3 * index * TICK, (3 * index + 1) * TICK));
        assert_eq!((busy.total, busy.stretches.len()), (10_000 * TICK, MAX_STRETCHES));
        busy.add(Duration::ZERO, 30_000 * TICK);
        assert_eq!(busy.total, 30_000 * TICK);
    }
}
