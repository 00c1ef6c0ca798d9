//! Which streams stand behind a wait that is broken, or could still break.
//!
//! The process has one table of those streams, each with the joint verdict of its waits. A stream
//! also takes on the waits ahead of any marker or event that it waits for. It leaves the table once
//! they are all fulfilled, or broken and cleared.
//!
//! Every record asks about its stream, so `FILTER` answers for nearly all of them with one load.

use super::context::Context;
use super::context::pool::{StreamIdentity, StreamState};
use super::stream::BorrowedStream;
use super::verdict::WaitsAhead;
use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::sys::{CU_STREAM_LEGACY, CUstream, CUstream_flags};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

static TABLE: Mutex<Table> = Mutex::new(Table { waits: BTreeMap::new(), uses_to_next_sweep: 0 });
/// Has the `filter_bit` of each handle whose stream may stand behind a wait in the table.
static FILTER: AtomicU64 = AtomicU64::new(0);

/// A stream, or all the streams of a context. Handles are reused, so it has the driver's ids too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    context: u64,
    kind: Kind,
    handle: usize,
    stream: u64,
}

/// In this order, the places that the driver orders with a given one are a range.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    NonBlocking,
    Blocking,
    Legacy,
    WholeContext,
}

/// Null is another name for the legacy stream.
#[inline]
fn filter_bit(handle: usize) -> u64 {
    const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
    1 << ((handle.max(CU_STREAM_LEGACY.addr()) as u64).wrapping_mul(SCATTER) >> 58)
}

#[inline]
fn may_have_waits(stream: CUstream) -> bool {
    FILTER.load(Ordering::Relaxed) & filter_bit(stream.addr()) != 0
}

impl Place {
    /// It is no one stream that has a handle of its own.
    fn shared(context: u64, kind: Kind) -> Self {
        Self { context, kind, handle: 0, stream: 0 }
    }

    /// This calls the driver only the first time for each `state`.
    fn of(stream: BorrowedStream<'_>, state: &StreamState) -> Result<Self> {
        let (context, handle) = (state.context_id(), stream.as_raw().addr());
        if handle <= CU_STREAM_LEGACY.addr() {
            return Ok(Self::shared(context, Kind::Legacy));
        }
        let identity = state.identity.get().copied().map_or_else(|| identify(stream, state), Ok)?;
        let kind = if identity.is_blocking { Kind::Blocking } else { Kind::NonBlocking };
        Ok(Self { context, kind, handle, stream: identity.id })
    }

    /// Returns the places, besides itself, that the driver orders it with. They may include it too.
    fn ordered_with(self) -> RangeInclusive<Self> {
        let first_kind = match self.kind {
            Kind::NonBlocking => Kind::WholeContext,
            Kind::Blocking => Kind::Legacy,
            Kind::Legacy => Kind::Blocking,
            Kind::WholeContext => Kind::NonBlocking,
        };
        let first_of = |kind| Self::shared(self.context, kind);
        first_of(first_kind)..=first_of(Kind::WholeContext)
    }

    /// Returns the bits of all the handles that it may be ordered with.
    fn filter_bits(self) -> u64 {
        match self.kind {
            Kind::NonBlocking if self.handle == 0 => 0,
            Kind::NonBlocking => filter_bit(self.handle),
            Kind::Blocking => filter_bit(self.handle) | filter_bit(CU_STREAM_LEGACY.addr()),
            Kind::Legacy | Kind::WholeContext => u64::MAX,
        }
    }
}

#[cold]
fn identify(stream: BorrowedStream<'_>, state: &StreamState) -> Result<StreamIdentity> {
    let (id, mut flags) = (stream.id()?, 0);
    if stream.is_created() {
        // Nothing promises that this call works on a thread with no context.
        let _entered = stream.enter_context()?;
        // SAFETY: the stream is borrowed from its keeper, and the pointer is to a local.
        unsafe { driver!(cuStreamGetFlags(stream.as_raw(), &mut flags)) }?;
        // Nobody tells us when another crate destroys a stream, but its handle's reuse shows it.
        Table::lock().forget_streams(state.context_id(), stream.as_raw().addr(), Some(id));
    }
    let is_blocking = flags & CUstream_flags::CU_STREAM_NON_BLOCKING.0 == 0;
    Ok(*state.identity.get_or_init(|| StreamIdentity { id, is_blocking }))
}

struct Table {
    waits: BTreeMap<Place, WaitsAhead>,
    /// Sweeps grow rarer as the table grows, so that their cost for each use stays constant.
    uses_to_next_sweep: usize,
}

impl Table {
    fn lock() -> MutexGuard<'static, Self> {
        let mut table = unpoisoned(TABLE.lock());
        if table.uses_to_next_sweep == 0 {
            table.waits.retain(|_, waits| waits.matter());
            table.uses_to_next_sweep = table.waits.len() + 8;
            let filter = table.waits.keys().fold(0, |bits, place| bits | place.filter_bits());
            FILTER.store(filter, Ordering::Relaxed);
        }
        table.uses_to_next_sweep -= 1;
        table
    }

    fn waits_ahead(&self, place: Place) -> WaitsAhead {
        let mut ahead = WaitsAhead::default();
        let others = self.waits.range(place.ordered_with()).filter(|(other, _)| **other != place);
        for (_, waits) in self.waits.get_key_value(&place).into_iter().chain(others) {
            ahead.add(waits);
        }
        ahead
    }

    fn put_behind(&mut self, place: Place, waits: &WaitsAhead) {
        if waits.matter() {
            self.waits.entry(place).or_default().add(waits);
            FILTER.fetch_or(place.filter_bits(), Ordering::Relaxed);
        }
    }

    /// Removes the streams that have had this handle, but for the one that is `alive`. Nobody can
    /// clear them, so their broken waits would stay for ever.
    fn forget_streams(&mut self, context: u64, handle: usize, alive: Option<u64>) {
        for kind in [Kind::NonBlocking, Kind::Blocking] {
            let place = |stream| Place { context, kind, handle, stream };
            let places = self.waits.range(place(0)..=place(u64::MAX)).map(|(place, _)| *place);
            for gone in Vec::from_iter(places.filter(|place| Some(place.stream) != alive)) {
                // The whole context still covers its work, and the legacy stream follows a blocking
                // one's. One place stands for all of a kind.
                if let Some(waits) = self.waits.remove(&gone) {
                    self.put_behind(Place::shared(context, kind), &waits);
                }
            }
        }
    }
}

/// For each of these, the caller has entered the stream, and has seen that it is not capturing.
/// `state` is the stream's own.
impl BorrowedStream<'_> {
    /// Returns the waits that work queued now would stand behind.
    #[inline]
    pub(crate) fn waits_ahead(self) -> Result<WaitsAhead> {
        if !may_have_waits(self.as_raw()) {
            return Ok(WaitsAhead::default());
        }
        self.look_up_waits_ahead(None)
    }

    /// As `waits_ahead`, for a caller that has the state, which can take a driver call to find.
    #[inline]
    pub(crate) fn waits_ahead_in(self, state: &StreamState) -> Result<WaitsAhead> {
        if !may_have_waits(self.as_raw()) {
            return Ok(WaitsAhead::default());
        }
        self.look_up_waits_ahead(Some(state))
    }

    #[cold]
    fn look_up_waits_ahead(self, state: Option<&StreamState>) -> Result<WaitsAhead> {
        let place = match state {
            Some(state) => Place::of(self, state)?,
            None => Place::of(self, &*self.state()?)?,
        };
        let mut table = Table::lock();
        let ahead = table.waits_ahead(place);
        // Every blocking stream's later work follows what is now queued in the legacy stream.
        if place.kind == Kind::Legacy {
            table.waits.remove(&place);
            table.put_behind(place, &ahead);
        }
        Ok(ahead)
    }

    /// Notes that the stream's later work stands behind `waits`.
    pub(crate) fn put_behind(self, state: &StreamState, waits: &WaitsAhead) -> Result<()> {
        Place::of(self, state).map(|place| Table::lock().put_behind(place, waits))
    }

    pub(crate) fn forget_broken_waits(self) -> Result<()> {
        let place = Place::of(self, &*self.state()?)?;
        let mut table = Table::lock();
        // The legacy stream stands in for those that have been dropped.
        let dropped = Place::shared(place.context, Kind::NonBlocking);
        for place in [place].into_iter().chain((place.kind == Kind::Legacy).then_some(dropped)) {
            table.waits.entry(place).and_modify(WaitsAhead::forget_broken);
        }
        table.waits.range_mut(place.ordered_with()).for_each(|(_, waits)| waits.forget_broken());
        Ok(())
    }
}

/// The caller has ruled out a fork.
impl Context {
    /// Returns the waits that the legacy stream's work stands behind, without using that stream.
    pub(crate) fn waits_ahead_of_legacy(&self) -> WaitsAhead {
        Table::lock().waits_ahead(Place::shared(self.state().id, Kind::Legacy))
    }

    pub(super) fn forget_stream(&self, stream: CUstream) {
        if may_have_waits(stream) {
            Table::lock().forget_streams(self.state().id, stream.addr(), None);
        }
    }

    pub(crate) fn waits_ahead(&self) -> WaitsAhead {
        Table::lock().waits_ahead(Place::shared(self.state().id, Kind::WholeContext))
    }

    pub(crate) fn put_behind(&self, waits: &WaitsAhead) {
        Table::lock().put_behind(Place::shared(self.state().id, Kind::WholeContext), waits);
    }
}

#[test]
fn a_handles_reuse_removes_the_streams_that_had_it() {
    let wait = std::sync::Arc::default();
    let mut table = Table { waits: BTreeMap::new(), uses_to_next_sweep: 0 };
    let place = |kind, handle, stream| Place { context: 1, kind, handle, stream };
    let (alive, unrelated) = (place(Kind::NonBlocking, 16, 100), place(Kind::NonBlocking, 32, 1));
    let gone =
        (2..100).map(|id| place([Kind::NonBlocking, Kind::Blocking][id as usize % 2], 16, id));
    gone.chain([alive, unrelated]).for_each(|it| table.put_behind(it, &WaitsAhead::one(&wait)));
    table.forget_streams(1, alive.handle, Some(alive.stream));
    let [apart, blocking] = [Kind::NonBlocking, Kind::Blocking].map(|kind| Place::shared(1, kind));
    assert!(table.waits.keys().eq(&[apart, alive, unrelated, blocking]));
    assert!(table.waits_ahead(Place::shared(1, Kind::Legacy)).matter());
}
