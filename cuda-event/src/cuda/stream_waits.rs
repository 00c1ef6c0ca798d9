//! Which streams stand behind a wait that is broken, or could still break.
//!
//! The process has one list of those. A wait is listed for its own stream, and again for each stream
//! that waits for a later marker or event. It leaves the list when it is fulfilled, or when it is
//! broken and the program clears it.
//!
//! Every record asks about its stream, so `FILTER` answers for nearly all of them with one load.

use super::context::Context;
use super::stream::BorrowedStream;
use super::verdict::{Verdict, WaitsAhead};
use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::sys::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUstream, CUstream_flags};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

static LIST: Mutex<Vec<(Place, Arc<Verdict>)>> = Mutex::new(Vec::new());
/// Has the `filter_bit` of each handle whose stream may stand behind a listed wait.
static FILTER: AtomicU64 = AtomicU64::new(0);

/// A stream, or all the streams of a context. Handles are reused, so it has the driver's ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    context: u64,
    stream: u64,
    kind: Kind,
    filter_bit: u64,
    /// Finds the stream's entries when it is dropped.
    handle: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    NonBlocking,
    Blocking,
    Legacy,
    WholeContext,
}

#[inline]
fn filter_bit(stream: CUstream) -> u64 {
    const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
    1 << ((handle(stream) as u64).wrapping_mul(SCATTER) >> 58)
}

/// Null is another name for the legacy stream.
#[inline]
fn handle(stream: CUstream) -> usize {
    stream.addr().max(CU_STREAM_LEGACY.addr())
}

impl Place {
    /// The caller has entered the stream, and has seen that it is not capturing.
    fn of(stream: BorrowedStream<'_>) -> Result<Self> {
        let raw = stream.as_raw();
        let kind = if stream.is_created() {
            // Nothing promises that this call works on a thread with no context.
            let _entered = stream.enter_context()?;
            let mut flags = 0;
            // SAFETY: the stream is borrowed from its keeper, and the pointer is to a local.
            unsafe { driver!(cuStreamGetFlags(raw, &mut flags)) }?;
            let is_blocking = flags & CUstream_flags::CU_STREAM_NON_BLOCKING.0 == 0;
            if is_blocking { Kind::Blocking } else { Kind::NonBlocking }
        } else if raw == CU_STREAM_PER_THREAD {
            Kind::Blocking
        } else {
            Kind::Legacy
        };
        let context = stream.context_id()?;
        Ok(Self {
            context,
            stream: stream.id()?,
            kind,
            filter_bit: filter_bit(raw),
            handle: handle(raw),
        })
    }

    fn whole(context: &Context) -> Self {
        Self {
            context: context.state().id,
            stream: 0,
            kind: Kind::WholeContext,
            filter_bit: 0,
            handle: 0,
        }
    }

    /// Whether the driver orders work in either place after earlier work in the other.
    fn is_ordered_with(self, other: Self) -> bool {
        self.context == other.context
            && match (self.kind, other.kind) {
                (Kind::WholeContext, _) | (_, Kind::WholeContext) => true,
                (Kind::Legacy, Kind::Blocking) | (Kind::Blocking, Kind::Legacy) => true,
                _ => self == other,
            }
    }

    /// Returns the bits of all the handles that it may be ordered with.
    fn filter_bits(self) -> u64 {
        match self.kind {
            Kind::NonBlocking => self.filter_bit,
            Kind::Blocking => self.filter_bit | filter_bit(CU_STREAM_LEGACY),
            Kind::Legacy | Kind::WholeContext => u64::MAX,
        }
    }

    fn waits_ahead(self) -> WaitsAhead {
        with_list(|list| {
            let ahead = list.iter().filter(|(place, _)| place.is_ordered_with(self));
            WaitsAhead(ahead.map(|(_, wait)| wait.clone()).collect())
        })
    }

    fn put_behind(self, waits: &[Arc<Verdict>]) {
        with_list(|list| {
            let here = list.iter().filter(|(place, _)| *place == self);
            let mut listed: BTreeSet<_> = here.map(|(_, wait)| Arc::as_ptr(wait)).collect();
            let new = waits.iter().filter(|wait| listed.insert(Arc::as_ptr(wait)));
            list.extend(new.map(|wait| (self, wait.clone())));
        });
    }
}

/// Runs `action` on the list, less what no longer matters, and then brings the filter up to date.
fn with_list<T>(action: impl FnOnce(&mut Vec<(Place, Arc<Verdict>)>) -> T) -> T {
    let mut list = unpoisoned(LIST.lock());
    // A place needs only its first broken wait, so one that is never cleared takes no more room.
    let mut broken = BTreeSet::new();
    list.retain(|(place, wait)| {
        !wait.is_fulfilled() && (wait.error().is_none() || broken.insert(*place))
    });
    let output = action(&mut list);
    let filter = list.iter().fold(0, |bits, (place, _)| bits | place.filter_bits());
    FILTER.store(filter, Ordering::Relaxed);
    output
}

/// For each of these, the caller has entered the stream, and has seen that it is not capturing.
impl BorrowedStream<'_> {
    /// Returns the waits that work queued now would stand behind.
    #[inline]
    pub(crate) fn waits_ahead(self) -> Result<WaitsAhead> {
        if FILTER.load(Ordering::Relaxed) & filter_bit(self.as_raw()) == 0 {
            return Ok(WaitsAhead::default());
        }
        self.look_up_waits_ahead()
    }

    #[cold]
    fn look_up_waits_ahead(self) -> Result<WaitsAhead> {
        let place = Place::of(self)?;
        let ahead = place.waits_ahead();
        // Every blocking stream's later work follows what is now queued in the legacy stream.
        if place.kind == Kind::Legacy {
            place.put_behind(&ahead.0);
        }
        Ok(ahead)
    }

    /// Notes that the stream's later work stands behind `waits`.
    pub(crate) fn put_behind(self, waits: &[Arc<Verdict>]) -> Result<()> {
        Place::of(self).map(|place| place.put_behind(waits))
    }

    pub(crate) fn forget_broken_waits(self) -> Result<()> {
        let this = Place::of(self)?;
        with_list(|list| {
            list.retain(|(place, wait)| wait.error().is_none() || !place.is_ordered_with(this));
        });
        Ok(())
    }
}

/// The caller has ruled out a fork.
impl Context {
    /// Returns the waits that the legacy stream's work stands behind, without using that stream.
    pub(crate) fn waits_ahead_of_legacy(&self) -> WaitsAhead {
        let is_legacy =
            |place: &Place| (place.context, place.kind) == (self.state().id, Kind::Legacy);
        let listed = with_list(|list| list.iter().map(|(place, _)| *place).rfind(is_legacy));
        listed.unwrap_or(Place { kind: Kind::Legacy, ..Place::whole(self) }).waits_ahead()
    }

    /// Nobody can clear a stream that is gone, so its waits would stay listed for ever.
    pub(super) fn forget_stream(&self, stream: CUstream) {
        if FILTER.load(Ordering::Relaxed) & filter_bit(stream) == 0 {
            return;
        }
        let is_gone =
            |place: &Place| (place.context, place.handle) == (self.state().id, handle(stream));
        with_list(|list| {
            list.retain(|(place, _)| !(is_gone(place) && place.kind == Kind::NonBlocking));
            // The legacy stream still follows a blocking one's work. One place stands for them all.
            for (place, _) in list.iter_mut().filter(|(place, _)| is_gone(place)) {
                *place = Place { kind: Kind::Blocking, ..Place::whole(self) };
            }
        });
    }

    pub(crate) fn waits_ahead(&self) -> WaitsAhead {
        Place::whole(self).waits_ahead()
    }

    pub(crate) fn put_behind(&self, waits: &[Arc<Verdict>]) {
        Place::whole(self).put_behind(waits);
    }
}
