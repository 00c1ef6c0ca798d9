//! Where each of the program's events was last recorded.
//!
//! An event has a place only while we see all its records. One that is shared with another process,
//! or that a graph or a launch's attribute records, has none.

use super::queue::Place;
use crate::driver::{self, Handle};
use cuda_event::internal::Shards;
use cuda_event::sys::CUevent_flags;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::{LazyLock, MutexGuard};

static NOTES: LazyLock<Shards<FxHashMap<Handle, Note>>> = LazyLock::new(Default::default);

#[derive(Clone)]
pub struct Note {
    context: Option<Handle>,
    /// Whether the program has chosen how the event is waited for.
    pub has_wait_flag: bool,
    /// Whether another process can record it.
    pub is_shared: bool,
    pub record: Option<Place>,
}

fn shard(event: Handle) -> MutexGuard<'static, FxHashMap<Handle, Note>> {
    // The map itself uses the lowest and highest bits.
    NOTES.lock((FxBuildHasher.hash_one(event) >> 32) as usize)
}

pub fn note_of(event: Handle) -> Option<Note> {
    shard(event).get(&event).cloned()
}

pub fn record_of(event: Handle) -> Option<Place> {
    note_of(event)?.record
}

pub fn created(event: Handle, flags: u32) {
    let is_shared = flags & CUevent_flags::CU_EVENT_INTERPROCESS.0 != 0;
    let has_wait_flag = flags & CUevent_flags::CU_EVENT_BLOCKING_SYNC.0 != 0;
    let note = Note { context: driver::current_context(), has_wait_flag, is_shared, record: None };
    shard(event).insert(event, note);
}

pub fn imported(event: Handle) {
    created(event, CUevent_flags::CU_EVENT_INTERPROCESS.0);
}

pub fn is_shared(event: Handle) -> bool {
    note_of(event).is_some_and(|note| note.is_shared)
}

/// `record` is `None` if the record is in no queue, as during a capture.
pub fn recorded(event: Handle, record: Option<Place>) {
    if let Some(note) = shard(event).get_mut(&event).filter(|note| !note.is_shared) {
        note.record = record;
    }
}

pub fn forget(event: Handle) {
    shard(event).remove(&event);
}

pub fn forget_all_in(context: Handle) {
    NOTES.each().for_each(|mut notes| notes.retain(|_, note| note.context != Some(context)));
}
