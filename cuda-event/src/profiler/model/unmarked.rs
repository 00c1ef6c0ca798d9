//! Notes which of a track's streams may hold scopes that no mark follows.
//!
//! A scope leaves no mark if it is dropped while the profiler is off, and nor does a replay. A wait
//! must mark such a stream itself, or refuse.
//!
//! A later mark clears the note of a dropped scope. Whoever is about to record one first reads the
//! note's number, and afterwards removes the note only if it still has that number. Reading also
//! resets `noted`, so a scope that is dropped in between takes the lock and renumbers the note.

use crate::os::fork;
use crate::os::lock::unpoisoned;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// Tells a track's streams apart. Only a track on the per-thread handle has more than one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamNumber(u64);

impl StreamNumber {
    pub const ONLY: Self = Self(1);

    #[inline]
    pub fn of_this_thread() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static NUMBER: u64 = NEXT.fetch_add(1, SeqCst));
        Self(NUMBER.with(|number| *number))
    }
}

#[derive(Debug, Default)]
pub struct Unmarked {
    /// A stream whose note is up to date, or zero. It keeps a scope that is off from the lock.
    noted: AtomicU64,
    /// Whether `dropped` has any. It keeps a scope that is on from the lock.
    has_dropped: AtomicBool,
    notes: Mutex<Notes>,
}

#[derive(Debug, Default)]
struct Notes {
    dropped: BTreeMap<StreamNumber, u64>,
    last_number: u64,
    /// No mark clears these, since a graph can be launched at any time.
    captured: BTreeSet<StreamNumber>,
}

impl Unmarked {
    #[inline]
    pub fn note_dropped_scope(&self, stream: StreamNumber) {
        if self.noted.load(SeqCst) != stream.0 {
            self.renumber(stream);
        }
    }

    #[cold]
    fn renumber(&self, stream: StreamNumber) {
        if fork::in_child() {
            return;
        }
        let notes = &mut *unpoisoned(self.notes.lock());
        notes.last_number += 1;
        notes.dropped.insert(stream, notes.last_number);
        self.has_dropped.store(true, SeqCst);
        self.noted.store(stream.0, SeqCst);
    }

    pub fn note_captured_scope(&self, stream: StreamNumber) {
        unpoisoned(self.notes.lock()).captured.insert(stream);
    }

    /// Returns the note that a mark would clear, if it were recorded after this call.
    #[inline]
    pub fn before_mark(&self, stream: StreamNumber) -> Option<u64> {
        self.has_dropped.load(SeqCst).then(|| {
            let notes = unpoisoned(self.notes.lock());
            self.noted.store(0, SeqCst);
            notes.dropped.get(&stream).copied()
        })?
    }

    /// Call this once a wait would find the mark.
    #[inline]
    pub fn after_mark(&self, note: Option<u64>) {
        if let Some(note) = note {
            let dropped = &mut unpoisoned(self.notes.lock()).dropped;
            dropped.retain(|_, number| *number != note);
            self.has_dropped.store(!dropped.is_empty(), SeqCst);
        }
    }

    /// Returns the streams that have a note of either kind.
    pub fn streams(&self) -> BTreeSet<StreamNumber> {
        let notes = unpoisoned(self.notes.lock());
        notes.dropped.keys().chain(&notes.captured).copied().collect()
    }

    pub fn forget_captures(&self, is_forgotten: impl Fn(StreamNumber) -> bool) {
        unpoisoned(self.notes.lock()).captured.retain(|stream| !is_forgotten(*stream));
    }

    /// Forgets the dropped scopes, and returns whether there were any.
    pub fn take_dropped(&self) -> bool {
        let mut notes = unpoisoned(self.notes.lock());
        notes.dropped.clear();
        self.noted.store(0, SeqCst);
        self.has_dropped.swap(false, SeqCst)
    }
}

#[test]
fn a_mark_clears_only_the_scopes_before_it_in_its_own_stream() {
    let (unmarked, [one, other]) = (Unmarked::default(), [1, 2].map(StreamNumber));
    [other, one].into_iter().for_each(|stream| unmarked.note_dropped_scope(stream));
    let note = unmarked.before_mark(one);
    unmarked.note_dropped_scope(one);
    unmarked.after_mark(note);
    assert_eq!(unmarked.streams(), [one, other].into());
    unmarked.after_mark(unmarked.before_mark(one));
    assert_eq!(unmarked.streams(), [other].into());
}
