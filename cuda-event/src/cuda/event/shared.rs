//! Lets futures and callbacks outlive the `Event` that they wait for.

use super::{Event, EventOwnership, refuse_captured};
use crate::cuda::capture::Relaxed;
use crate::cuda::handle::Handle;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::unpoisoned;
use crate::sys::CUevent;
use crate::wait::{Completion, Sealed, Source, awaitable, drop_off_reactor};
use crate::{BorrowedEvent, Context, fork};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};

/// Takes over destroying the event, which happens when its last waiter goes.
#[derive(Debug)]
pub(super) struct SharedEvent {
    /// `None` once the handle has been given away.
    raw: RwLock<Option<Handle<CUevent>>>,
    keeper: EventOwnership,
    pub captured: AtomicBool,
    _context: Context,
}

impl SharedEvent {
    /// Waits for any poll in progress, and stops all later ones.
    pub fn let_go(&self) {
        if !fork::in_child() {
            *unpoisoned(self.raw.write()) = None;
        }
    }
}

/// One waiter's own reference, since the reactor's use of it is told by its count.
struct Waiter(Arc<SharedEvent>);

impl Source for Waiter {
    fn query(&self) -> Result<bool> {
        let _relaxed = Relaxed::enter()?;
        refuse_captured(&self.0.captured, "cuEventQuery")?;
        let raw = unpoisoned(self.0.raw.read());
        let Some(Handle(raw)) = *raw else {
            let advice = "the event was given away by into_raw while it was being waited for";
            return Err(Error::new(ErrorKind::InvalidArgument, "cuEventQuery", advice));
        };
        // SAFETY: the handle is ours, or its peer's that we hold, while the lock is held.
        unsafe { BorrowedEvent::from_raw(raw) }.is_complete()
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        match (
            std::mem::replace(&mut self.keeper, EventOwnership::Caller),
            *unpoisoned(self.raw.get_mut()),
        ) {
            (EventOwnership::Us, Some(raw)) => {
                // SAFETY: the event and all its waiters are gone, and its context is still held.
                let _ = unsafe { driver!(cuEventDestroy(raw.0)) };
            }
            (keeper, _) => drop_off_reactor(keeper),
        }
    }
}

impl Source for Event {
    fn query(&self) -> Result<bool> {
        let _relaxed = Relaxed::enter()?;
        self.is_complete()
    }

    fn can_be_recorded_again(&self) -> bool {
        true
    }
}

impl Sealed for Event {
    fn borrowed_source(&self) -> &dyn Source {
        self
    }

    fn shared_source(&self) -> Arc<dyn Source> {
        let watch = || {
            Arc::new(SharedEvent {
                raw: RwLock::new(Some(self.raw)),
                keeper: self.keeper.clone(),
                captured: AtomicBool::new(self.captured.load(Ordering::Relaxed)),
                _context: self.context.clone(),
            })
        };
        // After a fork, the cell may be stuck half filled; this watch can only report the fork.
        let watch = if fork::in_child() { watch() } else { self.watch.get_or_init(watch).clone() };
        Arc::new(Waiter(watch))
    }
}

impl Completion for Event {}
awaitable!(Event);
