//! Tracks' identities, and the table that limits how many are in use.

use super::shared_timeline::SharedTimeline;
use super::unmarked::{StreamNumber, Unmarked};
use crate::error::{Error, ErrorKind, Result};
use crate::timeline::DeviceId;
use std::collections::HashMap;
use std::sync::Arc;

pub const MAX_LIVE_TRACKS: usize = 4096;

/// Two `Track`s with the same key are one track in the profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TrackKey {
    pub name: Arc<str>,
    /// `None` in a loaded profile.
    pub device: Option<DeviceId>,
    pub timeline_address: usize,
    /// Whether the timeline's handle means a different stream on each thread.
    pub is_per_thread: bool,
}

/// What scopes and spans know of their track.
#[derive(Debug)]
pub struct TrackLabel {
    /// Counts up, so that tracks are listed in the order that they were made.
    pub index: usize,
    pub key: TrackKey,
    pub unmarked: Unmarked,
}

impl TrackLabel {
    #[cfg(feature = "trace")]
    pub fn loaded(index: usize, name: &str) -> Arc<Self> {
        let key =
            TrackKey { name: name.into(), device: None, timeline_address: 0, is_per_thread: false };
        Arc::new(Self { index, key, unmarked: Unmarked::default() })
    }

    /// Returns the stream that the track's handle means on this thread.
    #[inline]
    pub fn stream_number(&self) -> StreamNumber {
        if self.key.is_per_thread { StreamNumber::of_this_thread() } else { StreamNumber::ONLY }
    }
}

pub struct LiveTrack {
    pub label: Arc<TrackLabel>,
    pub shares: Vec<Arc<SharedTimeline>>,
}

struct Entry {
    label: Arc<TrackLabel>,
    /// How many live `Track`s have this key.
    users: usize,
    /// How many of them are being dropped.
    leaving: usize,
    /// One for each user that can share its timeline.
    shares: Vec<Arc<SharedTimeline>>,
}

#[derive(Default)]
pub struct TrackTable {
    /// An unused entry is kept for a while, so that a `Track` made for each request finds it again.
    entries: HashMap<TrackKey, Entry>,
    live: usize,
    last_index: usize,
    /// See `begin_listing`.
    listings: Arc<()>,
    /// See `take_lost`.
    lost: Option<Arc<str>>,
}

impl TrackTable {
    /// The track is in use until its key is given to `release`.
    pub fn acquire(
        &mut self,
        key: TrackKey,
        share: Option<Arc<SharedTimeline>>,
    ) -> Result<Arc<TrackLabel>> {
        if self.entries.get(&key).is_none_or(|entry| entry.users == 0) {
            if self.live == MAX_LIVE_TRACKS {
                let advice = format!(
                    "a profiler has at most {MAX_LIVE_TRACKS} tracks at a time; drop some first"
                );
                return Err(Error::new(ErrorKind::LimitReached, "Profiler::track", advice));
            }
            self.live += 1;
        }
        if self.entries.len() >= 2 * MAX_LIVE_TRACKS {
            self.entries.retain(|_, entry| {
                entry.note_if_lost(&mut self.lost);
                entry.users > 0
            });
        }
        let entry = self.entries.entry(key.clone()).or_insert_with(|| {
            self.last_index += 1;
            let label = TrackLabel { index: self.last_index, key, unmarked: Unmarked::default() };
            Entry { label: Arc::new(label), users: 0, leaving: 0, shares: Vec::new() }
        });
        entry.users += 1;
        entry.shares.extend(share);
        Ok(entry.label.clone())
    }

    /// Comes before each `release`. Returns whether a wait is sure to reach another `Track` with
    /// this key.
    pub fn begin_release(&mut self, key: &TrackKey) -> bool {
        let is_listed = self.is_listed();
        self.entries.get_mut(key).is_some_and(|entry| {
            entry.leaving += 1;
            entry.users > entry.leaving && !is_listed
        })
    }

    /// Returns whether a wait is sure to reach the key's timeline, through a track of any name.
    pub fn reaches_timeline(&self, key: &TrackKey) -> bool {
        let timeline = |key: &TrackKey| (key.device, key.timeline_address);
        let reaches =
            |it: &Entry| it.shares.len() > it.leaving && timeline(&it.label.key) == timeline(key);
        !self.is_listed() && self.entries.values().any(reaches)
    }

    /// A wait keeps the result while it marks the tracks that it has listed. Its list lacks newer
    /// tracks, so meanwhile no track that goes may leave the marking to another.
    pub fn begin_listing(&self) -> Arc<()> {
        self.listings.clone()
    }

    fn is_listed(&self) -> bool {
        Arc::strong_count(&self.listings) > 1
    }

    pub fn release(&mut self, key: &TrackKey, share: Option<&Arc<SharedTimeline>>) {
        if let Some(Entry { users, leaving, shares, label }) = self.entries.get_mut(key) {
            let place =
                shares.iter().rposition(|other| share.is_some_and(|it| Arc::ptr_eq(it, other)));
            place.map(|place| shares.swap_remove(place));
            *users -= 1;
            *leaving -= 1;
            if *users == 0 {
                self.live -= 1;
                label.unmarked.forget_captures(|_| true);
            }
        }
    }

    /// Returns the track's timeline as each of its users shares it, for a watchdog to ask about.
    pub fn shares(&self, key: &TrackKey) -> Vec<Arc<SharedTimeline>> {
        self.entries.get(key).map(|entry| entry.shares.clone()).unwrap_or_default()
    }

    pub fn live(&self) -> Vec<LiveTrack> {
        let live = self.entries.values().filter(|entry| entry.users > 0);
        live.map(|entry| LiveTrack { label: entry.label.clone(), shares: entry.shares.clone() })
            .collect()
    }

    /// Returns the name of a track that has gone, and has left scopes that no mark follows. Nothing
    /// can cover those any more, so they are forgotten.
    pub fn take_lost(&mut self) -> Option<Arc<str>> {
        for entry in self.entries.values() {
            entry.note_if_lost(&mut self.lost);
        }
        self.lost.take()
    }
}

impl Entry {
    fn note_if_lost(&self, lost: &mut Option<Arc<str>>) {
        if self.users == 0 && self.label.unmarked.take_dropped() {
            *lost = Some(self.label.key.name.clone());
        }
    }
}

#[test]
fn a_track_leaves_the_marking_to_a_twin_only_if_every_wait_will_find_that() {
    let key =
        TrackKey { name: "a".into(), device: None, timeline_address: 1, is_per_thread: false };
    let mut table = TrackTable::default();
    (0..4).for_each(|_| drop(table.acquire(key.clone(), None).unwrap()));
    assert!(table.begin_release(&key));
    let listing = table.begin_listing();
    assert!(!table.begin_release(&key));
    drop(listing);
    assert_eq!([table.begin_release(&key), table.begin_release(&key)], [true, false]);
}
