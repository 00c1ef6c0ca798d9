//! The only driver objects that we make: events with which to poll a whole context.
//!
//! They are kept for reuse, since destroying one can block behind another thread's work. One is
//! used only for a context that has proved its id, so a context that died unseen does no harm.

use crate::driver::{self, Declined, Real, check};
use crate::notes::lock;
use cuda_event::sys::{self, CUcontext, CUevent, CUevent_flags};
use std::collections::BTreeMap;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Mutex;

/// The idle events of each context, by its handle.
static IDLE: Mutex<BTreeMap<usize, IdleEvents>> = Mutex::new(BTreeMap::new());

struct IdleEvents {
    /// A handle outlives a reset, and is used again after a destroy. An id is not.
    context_id: u64,
    events: Vec<usize>,
}

/// # Safety
///
/// The context must be one that the program is using in the call under way.
unsafe fn id_of(context: CUcontext) -> Result<u64, Declined> {
    let mut id = 0;
    // SAFETY: the caller vouches for the context, and the pointer is to a local.
    check(unsafe { sys::cuCtxGetId(context, &mut id) }).map(|()| id)
}

/// Records an event after all the work in the current context, and lends it to `wait`.
pub fn with_context_event(wait: impl FnOnce(CUevent)) -> Result<(), Declined> {
    static RECORD: Real = Real::new("cuCtxRecordEvent");
    let context = driver::current_context();
    if context.is_null() || RECORD.address().is_none() {
        return Err(Declined);
    }
    // SAFETY: the program is waiting for this context.
    let context_id = unsafe { id_of(context) }?;
    let idle = with_idle_events(context, context_id, Vec::pop);
    let mut event = idle.map_or(null_mut(), with_exposed_provenance_mut);
    // SAFETY: the context is current and alive, so an event that was made in it is too.
    let recorded = unsafe {
        if idle.is_none() {
            check(sys::cuEventCreate(&mut event, CUevent_flags::CU_EVENT_DISABLE_TIMING.0))?;
        }
        // Under a capture this is refused, in just the way that the program's own call will be.
        check(sys::cuCtxRecordEvent(context, event))
    };
    let waited = recorded.map(|()| wait(event));
    with_idle_events(context, context_id, |events| events.push(event.expose_provenance()));
    waited
}

fn with_idle_events<T>(
    context: CUcontext,
    context_id: u64,
    change: impl FnOnce(&mut Vec<usize>) -> T,
) -> T {
    let none = || IdleEvents { context_id, events: Vec::new() };
    let mut all = lock(&IDLE);
    let idle = all.entry(context.addr()).or_insert_with(none);
    if idle.context_id != context_id {
        *idle = none();
    }
    change(&mut idle.events)
}

/// Destroys our events in a context that is about to end.
///
/// # Safety
///
/// The context must be the one that the program is about to destroy, reset or release.
pub unsafe fn forget_context(context: CUcontext) {
    let Some(idle) = lock(&IDLE).remove(&context.addr()) else { return };
    // SAFETY: the caller vouches for the context, and with that id it still has these events.
    unsafe {
        if id_of(context).is_ok_and(|id| id == idle.context_id) {
            for event in idle.events {
                sys::cuEventDestroy(with_exposed_provenance_mut(event));
            }
        }
    }
}
