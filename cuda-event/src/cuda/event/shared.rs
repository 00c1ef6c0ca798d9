//! Lets futures and callbacks outlive the `Event` that they wait for.

use crate::cuda::borrowed_event::BorrowedEvent;
use crate::cuda::capture::Relaxed;
use crate::cuda::codes::CAPTURED;
use crate::cuda::context::Context;
use crate::cuda::handle::Handle;
use crate::cuda::owner::Owner;
use crate::error::{Error, ErrorKind, Result};
use crate::fork;
use crate::lock::unpoisoned;
use crate::sys::CUevent;
use crate::wait::{Source, StepHistory, drop_off_reactor};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Who destroys the handle.
#[derive(Clone, Debug)]
pub(super) enum EventOwnership {
    Us,
    #[cfg_attr(not(any(feature = "cudarc-0_19", feature = "cuda-core-0_5")), expect(dead_code))]
    Peer {
        _owner: Owner,
    },
    /// It was given away by `into_raw`.
    Caller,
}

#[inline]
pub(super) fn refuse_captured(captured: &AtomicBool, call: &'static str) -> Result<()> {
    if captured.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::CapturedEvent, call, CAPTURED));
    }
    Ok(())
}

/// Takes over destroying the event, which happens when its last waiter goes.
#[derive(Debug)]
pub(super) struct SharedEvent {
    /// `None` once the handle has been given away.
    raw: RwLock<Option<Handle<CUevent>>>,
    ownership: EventOwnership,
    pub captured: AtomicBool,
    /// Its steps run from the start of a wait, so that recording need not read the clock.
    history: StepHistory,
    _context: Context,
}

impl SharedEvent {
    pub fn new(
        raw: Handle<CUevent>,
        ownership: EventOwnership,
        captured: bool,
        context: Context,
    ) -> Self {
        let (raw, captured) = (RwLock::new(Some(raw)), AtomicBool::new(captured));
        Self { raw, ownership, captured, history: StepHistory::default(), _context: context }
    }

    /// Waits for any poll in progress, and stops all later ones.
    pub fn let_go(&self) {
        if !fork::in_child() {
            *unpoisoned(self.raw.write()) = None;
        }
    }
}

impl Source for SharedEvent {
    fn query(&self) -> Result<bool> {
        let _relaxed = Relaxed::enter()?;
        refuse_captured(&self.captured, "cuEventQuery")?;
        let raw = unpoisoned(self.raw.read());
        let Some(Handle(raw)) = *raw else {
            let advice = "the event was given away by into_raw while it was being waited for";
            return Err(Error::new(ErrorKind::InvalidArgument, "cuEventQuery", advice));
        };
        // SAFETY: the handle is ours, or its peer's that we hold, while the lock is held.
        unsafe { BorrowedEvent::from_raw(raw) }.is_complete()
    }

    fn own_history(&self) -> Option<&StepHistory> {
        Some(&self.history)
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        match (
            std::mem::replace(&mut self.ownership, EventOwnership::Caller),
            *unpoisoned(self.raw.get_mut()),
        ) {
            (EventOwnership::Us, Some(raw)) => {
                // SAFETY: the event and all its waiters are gone, and its context is still held.
                let _ = unsafe { driver!(cuEventDestroy(raw.0)) };
            }
            (ownership, _) => drop_off_reactor(ownership),
        }
    }
}
