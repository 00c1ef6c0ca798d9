//! The ends of scopes that give no span, which a wait for the profiler must still cover.
//!
//! Such scopes end while the profiler is off, or while it has too many unfinished. A timeline's
//! latest end covers its earlier ones, so only that is kept, however many scopes there are. A track
//! also leaves an end here as it goes, if it has scopes that no mark follows.

use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::os::shards::Shards;
use crate::profiler::model::{EndPoint, StreamNumber};
use crate::timeline::{BorrowedTimeline, Stamp};
use crate::wait::Completion;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Default)]
pub struct UnrecordedEnds {
    /// A track always uses the same shard.
    ends: Shards<Vec<End>>,
    next_number: AtomicU64,
    last_ends: Mutex<Vec<LastEnd>>,
}

/// The end that a track left as it was dropped.
struct LastEnd {
    track: usize,
    stream: StreamNumber,
    point: EndPoint,
}

struct End {
    /// This is taken after the stamp was recorded.
    number: u64,
    timeline_address: usize,
    stamp: Stamp,
}

impl UnrecordedEnds {
    pub fn stamp(&self, track: usize, timeline: BorrowedTimeline<'_>) -> Result<Stamp> {
        // An end that another thread adds from now on may be later in the stream, so it must stay.
        let first_unordered = self.next_number.load(SeqCst);
        let stamp = timeline.stamp(None)?;
        let timeline_address = timeline.address();
        let is_covered = |end: &End| {
            let markers = end.stamp.marker().zip(stamp.marker());
            end.number < first_unordered
                && end.timeline_address == timeline_address
                && markers.is_none_or(|(old, new)| old.same_stream(new))
        };
        let mut ends = self.ends.lock(track);
        let mut unneeded = take_where(&mut ends, is_covered);
        if unneeded.is_empty() {
            // The list is about to grow, so forget the timelines that have caught up.
            unneeded = take_where(&mut ends, |end| matches!(end.stamp.is_complete(), Ok(true)));
        }
        let number = self.next_number.fetch_add(1, SeqCst);
        ends.push(End { number, timeline_address, stamp: stamp.clone() });
        // Dropping a stamp can block, so the lock goes first.
        drop(ends);
        drop(unneeded);
        Ok(stamp)
    }

    pub fn add_last(&self, track: usize, stream: StreamNumber, point: EndPoint) {
        let mut ends = unpoisoned(self.last_ends.lock());
        let unneeded = take_where(&mut ends, |end| {
            (end.track, end.stream) == (track, stream)
                || matches!(end.point.is_complete(), Ok(true))
        });
        ends.push(LastEnd { track, stream, point });
        drop(ends);
        drop(unneeded);
    }

    /// Returns the ends to wait for. One that has failed is returned this once, and forgotten.
    pub fn unfinished(&self) -> Vec<EndPoint> {
        let mut points = Vec::new();
        let mut is_kept = |point: EndPoint| {
            let answer = point.is_complete();
            points.extend((!matches!(answer, Ok(true))).then_some(point));
            answer.is_ok()
        };
        for mut ends in self.ends.each() {
            ends.retain(|end| is_kept(EndPoint::Recorded(end.stamp.clone())));
        }
        unpoisoned(self.last_ends.lock()).retain(|end| is_kept(end.point.clone()));
        points
    }

    /// Drops every stamp. No track is left by then, so nobody waits for the locks.
    pub fn clear(&self) {
        self.ends.each().for_each(|mut ends| ends.clear());
        unpoisoned(self.last_ends.lock()).clear();
    }
}

fn take_where<T>(ends: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
    let (taken, kept) = ends.drain(..).partition(is_wanted);
    *ends = kept;
    taken
}
