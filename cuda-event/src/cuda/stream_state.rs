//! Ties a stream to its context, its waiting history and its share of the pool.

use super::Context;
use super::pool::CachedEvent;
use crate::lock::unpoisoned;
use crate::wait::{StreamHistory, WaitPolicy};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};

/// Idle tracks of other people's streams are kept up to this many.
const IDLE_TRACKS: usize = 1024;

/// All that a marker needs, behind one reference count that other streams do not share.
#[derive(Debug)]
pub(super) struct StreamState {
    pub context: Context,
    pub track: Arc<StreamEntry>,
    pub spare: CachedEvent,
    /// Keeps two counts off one cache line. Alignment would too, but is slower to allocate.
    _padding: MaybeUninit<[u8; 96]>,
}

impl StreamState {
    pub fn new(context: Context, track: Arc<StreamEntry>, spare: CachedEvent) -> Arc<Self> {
        Arc::new(Self { context, track, spare, _padding: MaybeUninit::uninit() })
    }
}

#[derive(Debug)]
pub(super) struct StreamEntry {
    pub lane: StreamHistory,
    /// Counts up, so streams made one after another use different shards of the pool.
    pub serial: usize,
}

impl StreamEntry {
    pub fn new() -> Arc<Self> {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        Arc::new(Self {
            lane: StreamHistory::default(),
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
        })
    }
}

/// The tracks of streams that we do not own, by `cuStreamGetId`.
#[derive(Default)]
pub(super) struct ForeignStreams(RwLock<(BTreeMap<u64, Arc<StreamEntry>>, usize)>);

impl ForeignStreams {
    pub fn get(&self, stream_id: u64) -> Arc<StreamEntry> {
        if let Some(track) = unpoisoned(self.0.read()).0.get(&stream_id) {
            return track.clone();
        }
        let (tracks, in_use) = &mut *unpoisoned(self.0.write());
        // Nobody tells us when such a stream is destroyed.
        if tracks.len() >= IDLE_TRACKS + 2 * *in_use {
            tracks.retain(|_, track| {
                Arc::strong_count(track) > 1 || track.lane.policy() != WaitPolicy::default()
            });
            *in_use = tracks.len();
        }
        tracks.entry(stream_id).or_insert_with(StreamEntry::new).clone()
    }
}

#[test]
fn idle_tracks_are_forgotten_but_busy_and_configured_ones_stay() {
    let tracks = ForeignStreams::default();
    let busy = tracks.get(0);
    tracks.get(1).lane.set_policy(WaitPolicy::Spin);
    (2..10_000).for_each(|id| drop(tracks.get(id)));
    assert!(unpoisoned(tracks.0.read()).0.len() <= IDLE_TRACKS + 4);
    assert!(Arc::ptr_eq(&busy, &tracks.get(0)));
    assert_eq!(tracks.get(1).lane.policy(), WaitPolicy::Spin);
}
