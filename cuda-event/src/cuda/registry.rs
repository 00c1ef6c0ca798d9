//! What we keep for each of the driver's contexts, however many `Context`s refer to it.

use super::foreign_streams::ForeignStreams;
use super::gate::GateMemory;
use super::handle::Handle;
use super::pool::Pool;
use crate::error::Result;
use crate::lock::unpoisoned;
use crate::sys::CUcontext;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};

/// By the handle's address. An entry is replaced when a new context takes that address.
static STATES: RwLock<BTreeMap<usize, Arc<ContextState>>> = RwLock::new(BTreeMap::new());

pub(super) struct ContextState {
    pub raw: Handle<CUcontext>,
    pub id: u64,
    pub pool: Arc<Pool>,
    pub foreign_streams: ForeignStreams,
    pub gate_words: Mutex<Option<Arc<GateMemory>>>,
    users: AtomicUsize,
}

impl ContextState {
    /// # Safety
    ///
    /// `raw` must be a live context.
    pub unsafe fn of(raw: Handle<CUcontext>) -> Result<Arc<Self>> {
        // SAFETY: the caller keeps the context alive.
        let id = unsafe { context_id(raw.0) }?;
        let find = |states: &BTreeMap<usize, Arc<Self>>| {
            states.get(&raw.0.addr()).filter(|state| state.id == id).cloned()
        };
        let known = STATES.read().ok().and_then(|states| find(&states));
        if let Some(state) = known {
            return Ok(state);
        }
        let mut states = unpoisoned(STATES.write());
        Ok(find(&states).unwrap_or_else(|| {
            let state = Arc::new(Self {
                raw,
                id,
                pool: Pool::new(id),
                foreign_streams: ForeignStreams::default(),
                gate_words: Mutex::default(),
                users: AtomicUsize::new(0),
            });
            // The old state's events went with its context, so they are only forgotten.
            states.insert(raw.0.addr(), state.clone());
            state
        }))
    }

    pub fn add_user(&self) {
        self.users.fetch_add(1, Ordering::Relaxed);
    }

    /// Destroys the pooled events with the last user, who must still keep the context alive.
    pub fn remove_user(&self) {
        if self.users.fetch_sub(1, Ordering::AcqRel) != 1 {
            return;
        }
        // SAFETY: the caller keeps the context alive.
        let was_reset = match unsafe { context_id(self.raw.0) } {
            Ok(id) => id != self.id,
            Err(error) => error.kind() == crate::ErrorKind::ContextDestroyed,
        };
        if !was_reset {
            self.pool.destroy_all();
        }
    }
}

/// Returns a number that no other context of this process has had or will have.
///
/// # Safety
///
/// `raw` must be a live context, or null for the current one.
#[inline]
pub(super) unsafe fn context_id(raw: CUcontext) -> Result<u64> {
    let mut id = 0;
    // SAFETY: the caller vouches for the context, and the pointer is to a local.
    unsafe { driver!(cuCtxGetId(raw, &mut id)) }.map(|()| id)
}
