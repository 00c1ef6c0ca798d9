//! The ends of scopes that give no span, which a wait for the profiler must still cover.
//!
//! Such scopes end while the profiler is off, or while it has too many unfinished. A timeline's
//! latest end covers its earlier ones, so only that is kept, however many scopes there are. A track
//! also leaves an end here as it goes, if it has scopes that no mark follows.

use crate::error::Result;
use crate::os::shards::Shards;
use crate::profiler::model::{EndPoint, SharedTimeline, TrackLabel};
use crate::timeline::{BorrowedTimeline, Stamp};
use crate::wait::Sealed;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Default)]
pub struct UnrecordedEnds {
    /// A track always uses the same shard.
    ends: Shards<Vec<End>>,
    next_number: AtomicU64,
}

struct End {
    /// This is taken after the point was recorded.
    number: u64,
    timeline_address: usize,
    point: EndPoint,
}

impl End {
    /// An end can outlast a reset, which only a wait's way of asking looks out for.
    fn query(&self) -> Result<bool> {
        self.point.source().query()
    }
}

impl UnrecordedEnds {
    pub fn stamp(&self, track: &TrackLabel, timeline: BorrowedTimeline<'_>) -> Result<Stamp> {
        let first_unordered = self.next_number.load(SeqCst);
        let stamp = timeline.stamp(None)?;
        self.add(track, EndPoint::Recorded(stamp.clone()), first_unordered);
        Ok(stamp)
    }

    /// Returns whether the timeline could be marked.
    pub fn mark(&self, track: &TrackLabel, timeline: &SharedTimeline) -> bool {
        let first_unordered = self.next_number.load(SeqCst);
        let Some(Ok(Some(point))) = timeline.mark(|point| point) else { return false };
        self.add(track, point, first_unordered);
        true
    }

    /// An end from `first_unordered` on was added during the record, and may be later in the stream.
    fn add(&self, track: &TrackLabel, point: EndPoint, first_unordered: u64) {
        let timeline_address = track.key.timeline_address;
        let is_covered = |end: &End| {
            end.number < first_unordered
                && end.timeline_address == timeline_address
                && end.point.shares_timeline_with(&point)
        };
        let mut ends = self.ends.lock(track.index);
        let mut unneeded = take_where(&mut ends, is_covered);
        if unneeded.is_empty() {
            // The list is about to grow, so forget the timelines that have caught up.
            let mut behind = BTreeSet::new();
            unneeded = take_where(&mut ends, |end| {
                // One question is enough for a timeline that has not.
                let answer = (!behind.contains(&end.timeline_address)).then(|| end.query());
                behind.extend(matches!(answer, Some(Ok(false))).then_some(end.timeline_address));
                matches!(answer, Some(Ok(true)))
            });
        }
        let number = self.next_number.fetch_add(1, SeqCst);
        ends.push(End { number, timeline_address, point });
        // Dropping a stamp can block, so the lock goes first.
        drop(ends);
        drop(unneeded);
    }

    /// Returns the ends to wait for. One that has failed is returned this once, and forgotten. If its
    /// context has gone, it is no longer fit to use, so its error is returned instead.
    pub fn unfinished(&self) -> Result<Vec<EndPoint>> {
        let (mut points, mut outcome) = (Vec::new(), Ok(()));
        for mut ends in self.ends.each() {
            ends.retain(|end| {
                let answer = end.query();
                match &answer {
                    Ok(true) => {}
                    Err(error) if error.ends_all_work() => outcome = Err(error.clone()),
                    _ => points.push(end.point.clone()),
                }
                answer.is_ok()
            });
        }
        outcome.map(|()| points)
    }

    /// Drops every stamp. No track is left by then, so nobody waits for the locks.
    pub fn clear(&self) {
        self.ends.each().for_each(|mut ends| ends.clear());
    }
}

fn take_where<T>(ends: &mut Vec<T>, is_wanted: impl FnMut(&T) -> bool) -> Vec<T> {
    let (taken, kept) = ends.drain(..).partition(is_wanted);
    *ends = kept;
    taken
}
