//! Tracks' identities, and the table that limits how many are in use.

use super::shared_stream::SharedStream;
use crate::error::{Error, ErrorKind, Result};
use crate::timeline::DeviceId;
use std::collections::HashMap;
use std::sync::Arc;

pub const MAX_LIVE_TRACKS: usize = 4096;

/// Two `Track`s with the same key are one track in the profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TrackKey {
    pub name: Arc<str>,
    pub device: DeviceId,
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
}

struct Entry {
    label: Arc<TrackLabel>,
    /// One for each live `Track` with this key.
    users: Vec<Arc<SharedStream>>,
}

#[derive(Default)]
pub struct TrackTable {
    /// An unused entry is kept for a while, so that a `Track` made for each request finds it again.
    entries: HashMap<TrackKey, Entry>,
    live: usize,
    last_index: usize,
}

impl TrackTable {
    /// The track is in use until its key is given to `release`.
    pub fn acquire(&mut self, key: TrackKey, user: Arc<SharedStream>) -> Result<Arc<TrackLabel>> {
        if self.entries.get(&key).is_none_or(|entry| entry.users.is_empty()) {
            if self.live == MAX_LIVE_TRACKS {
                let advice = format!(
                    "a profiler has at most {MAX_LIVE_TRACKS} tracks at a time; drop some first"
                );
                return Err(Error::new(ErrorKind::LimitReached, "Profiler::track", advice));
            }
            self.live += 1;
        }
        if self.entries.len() >= 2 * MAX_LIVE_TRACKS {
            self.entries.retain(|_, entry| !entry.users.is_empty());
        }
        let entry = self.entries.entry(key.clone()).or_insert_with(|| {
            self.last_index += 1;
            Entry { label: Arc::new(TrackLabel { index: self.last_index, key }), users: Vec::new() }
        });
        entry.users.push(user);
        Ok(entry.label.clone())
    }

    pub fn release(&mut self, key: &TrackKey, user: &Arc<SharedStream>) {
        if let Some(Entry { users, .. }) = self.entries.get_mut(key) {
            let place = users.iter().rposition(|other| Arc::ptr_eq(other, user));
            place.map(|place| users.swap_remove(place));
            self.live -= usize::from(users.is_empty());
        }
    }

    /// Returns the track's stream, for a watchdog to ask about.
    pub fn stream(&self, key: &TrackKey) -> Option<Arc<SharedStream>> {
        self.entries.get(key)?.users.first().cloned()
    }
}
