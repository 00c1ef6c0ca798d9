//! What an `Event` shares with its waits, which may outlive it and run on other threads.
//!
//! The driver's query answers for an event's latest record, so a new record would change what a
//! wait in progress means. To prevent that, waits hold an [`EventWait`], and a new record first
//! *settles* it: it asks the driver, and stores the answer that those waits will give. Polls hold
//! the read lock and settling holds the write lock, so a poll either ends before the new record
//! begins or finds the stored answer. The record itself is made without the lock, as it can block.
//!
//! Asking about an event that was recorded in a running capture invalidates that capture. Such a
//! record never blocks, so it is made under the write lock, and noted before any poll can follow.

use super::raw::RawEvent;
use crate::cuda::context::Context;
use crate::cuda::driver::{CAPTURED, Handle, Owner, refuse_query_if};
use crate::cuda::stream::BorrowedStream;
use crate::cuda::verdict::WaitsAhead;
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::sys::{CUevent, CUevent_wait_flags};
use crate::wait::{Source, StepHistory, drop_off_reactor};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, RwLock, RwLockReadGuard, Weak};

/// Who destroys the handle.
#[derive(Clone, Debug)]
pub enum EventOwnership {
    Us,
    Peer {
        _owner: Owner,
    },
    /// It was given away by `into_raw`.
    Caller,
}

/// Takes over destroying the event, which happens when its last wait or graph goes.
#[derive(Debug)]
pub struct SharedEvent {
    raw: Handle<CUevent>,
    state: RwLock<State>,
    /// Its steps run from the start of a wait, so that recording need not read the clock.
    history: StepHistory,
    context: Context,
}

#[derive(Debug)]
pub struct State {
    ownership: EventOwnership,
    /// The waits in progress that have not been settled.
    waits: Weak<EventWait>,
    /// How many records were made in captures.
    captured_records: u64,
    /// How many of those an ordinary record has replaced since.
    replaced_records: u64,
    /// The streams' waits that are ahead of the latest record.
    waits_ahead: WaitsAhead,
}

impl State {
    fn refuse_captured(&self, call: &'static str) -> Result<()> {
        if self.captured_records > self.replaced_records {
            return Err(Error::new(ErrorKind::CapturedEvent, call, CAPTURED));
        }
        Ok(())
    }

    /// Gives the waits in progress their answer: the driver's, or `if_pending`'s for unfinished
    /// work. If that returns `None`, they go on.
    fn settle(&mut self, if_pending: impl FnOnce() -> Option<Error>) {
        let Some(waits) = self.waits.upgrade() else { return };
        let answer = match waits.ask(self) {
            Ok(false) => if_pending().map(Err),
            ended => Some(ended.map(drop)),
        };
        if let Some(answer) = answer {
            waits.answer.get_or_init(|| answer);
            self.waits = Weak::new();
        }
    }
}

impl SharedEvent {
    pub fn new(raw: Handle<CUevent>, ownership: EventOwnership, context: Context) -> Arc<Self> {
        let state = State {
            ownership,
            waits: Weak::new(),
            captured_records: 0,
            replaced_records: 0,
            waits_ahead: WaitsAhead::default(),
        };
        let history = StepHistory::default();
        Arc::new(Self { raw, state: RwLock::new(state), history, context })
    }

    fn raw(&self) -> RawEvent<'_> {
        // SAFETY: the handle is ours, or a peer's that we hold. Only `give_away` ends that, and it
        // consumes the `Event` and settles every wait, so nothing comes here afterwards.
        unsafe { RawEvent::new(self.raw.0) }
    }

    pub fn waits_ahead(&self) -> WaitsAhead {
        unpoisoned(self.state.read()).waits_ahead.clone()
    }

    /// Starts a wait for the latest record.
    pub fn begin_wait(self: &Arc<Self>) -> Arc<dyn Source> {
        let mut state = unpoisoned(self.state.write());
        let waits = state.waits.upgrade().unwrap_or_else(|| {
            let waits = Arc::new(EventWait { event: self.clone(), answer: OnceLock::new() });
            state.waits = Arc::downgrade(&waits);
            waits
        });
        if state.waits_ahead.is_empty() {
            return waits;
        }
        Arc::new(BehindWaits { waits, waits_ahead: state.waits_ahead.clone() })
    }

    /// Fails if the latest record was captured. Otherwise none can be while the guard is held.
    pub fn lock_uncaptured(&self, call: &'static str) -> Result<RwLockReadGuard<'_, State>> {
        let state = unpoisoned(self.state.read());
        state.refuse_captured(call)?;
        Ok(state)
    }

    /// Makes a record that is no part of a capture. `same_stream` is its stream, if the last record
    /// was there too. `has_waits_ahead` is kept in step with the state, for readers that take no lock.
    pub fn record(
        &self,
        same_stream: Option<BorrowedStream<'_>>,
        waits_ahead: WaitsAhead,
        has_waits_ahead: &AtomicBool,
        record: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut goes_on_in = None;
        let mut state = unpoisoned(self.state.write());
        state.settle(|| {
            goes_on_in = same_stream;
            same_stream.is_none().then(recorded_again)
        });
        let captured_records = state.captured_records;
        // Until the record returns, the driver may answer for the old one or the new.
        state.waits_ahead.add(&waits_ahead);
        has_waits_ahead.store(!state.waits_ahead.is_empty(), Ordering::Relaxed);
        drop(state);
        if let Some(stream) = goes_on_in {
            // A destroyed stream's handle can be reused, so we make sure of the order.
            self.raw().precede(stream, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)?;
        }
        record()?;
        let mut state = unpoisoned(self.state.write());
        state.replaced_records = state.replaced_records.max(captured_records);
        has_waits_ahead.store(!waits_ahead.is_empty(), Ordering::Relaxed);
        state.waits_ahead = waits_ahead;
        Ok(())
    }

    /// The caller has entered the stream, and has seen that it is capturing.
    pub fn record_in_capture(&self, stream: BorrowedStream<'_>) -> Result<()> {
        let mut state = unpoisoned(self.state.write());
        state.settle(|| Some(recorded_again()));
        self.raw().record(stream)?;
        state.captured_records += 1;
        state.waits_ahead = WaitsAhead::default();
        Ok(())
    }

    /// Waits for any poll in progress, and stops all later use of the handle.
    pub fn give_away(&self) {
        if fork::in_child() {
            return;
        }
        let advice = "the event was given away by into_raw while it was being waited for";
        let mut state = unpoisoned(self.state.write());
        state.settle(|| Some(Error::new(ErrorKind::InvalidArgument, "wait", advice)));
        if matches!(state.ownership, EventOwnership::Us) {
            state.ownership = EventOwnership::Caller;
        }
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        let ownership = &mut unpoisoned(self.state.get_mut()).ownership;
        match std::mem::replace(ownership, EventOwnership::Caller) {
            EventOwnership::Us if self.context.was_reset() => {}
            EventOwnership::Us => {
                // SAFETY: the event and all its waits are gone, and its context is still held.
                let _ = unsafe { driver!(cuEventDestroy(self.raw.0)) };
            }
            ownership => drop_off_reactor(ownership),
        }
    }
}

#[cold]
fn recorded_again() -> Error {
    let advice = "the event was recorded again, in another stream or a capture, before the awaited \
                  work had finished; use stream.mark(), since a marker is recorded only once";
    Error::new(ErrorKind::RecordedAgain, "wait", advice)
}

/// What all the waits for one record poll.
#[derive(Debug)]
pub struct EventWait {
    event: Arc<SharedEvent>,
    /// Set under the event's write lock, once the driver can no longer be asked about the record.
    answer: OnceLock<Result<()>>,
}

impl EventWait {
    fn ask(&self, state: &State) -> Result<bool> {
        state.refuse_captured("cuEventQuery")?;
        // A wait can outlast a reset.
        refuse_query_if(self.event.context.was_reset())?;
        state.waits_ahead.confirm(self.event.raw().is_complete()?)
    }
}

impl Source for EventWait {
    fn query(&self) -> Result<bool> {
        fork::check("cuEventQuery")?;
        let state = unpoisoned(self.event.state.read());
        match self.answer.get() {
            Some(answer) => answer.clone().map(|()| true),
            None => self.ask(&state),
        }
    }

    fn own_history(&self) -> Option<&StepHistory> {
        Some(&self.event.history)
    }
}

/// One wait, with the streams' waits ahead of the record that it began with. A later record, which
/// newer waits begin with, may have none.
struct BehindWaits {
    waits: Arc<EventWait>,
    waits_ahead: WaitsAhead,
}

impl Source for BehindWaits {
    fn query(&self) -> Result<bool> {
        self.waits_ahead.confirm(self.waits.query()?)
    }

    fn own_history(&self) -> Option<&StepHistory> {
        self.waits.own_history()
    }
}
