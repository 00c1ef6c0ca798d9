//! What we keep for each of the driver's contexts, however many `Context`s refer to it.
//!
//! A context can outlive all our references to it, and nobody tells us when it is destroyed. So
//! old states are looked through whenever a new context appears.

use super::extras::Extras;
use super::foreign_streams::ForeignStreams;
use super::pool::Pool;
use crate::cuda::driver::{Entered, Handle, MappedPages, Relaxed, context_id, was_reset};
use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::sys::CUcontext;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};

/// Unused states whose contexts may or may not be alive are kept up to this many.
const MAX_IN_DOUBT: usize = 64;

/// The states are sorted by context id, so the oldest context comes first.
static STATES: RwLock<BTreeMap<u64, Arc<ContextState>>> = RwLock::new(BTreeMap::new());

pub(crate) struct ContextState {
    pub raw: Handle<CUcontext>,
    pub id: u64,
    pub pool: Arc<Pool>,
    pub foreign_streams: ForeignStreams,
    pub extras: Extras,
    pub mapped: Mutex<Vec<Arc<MappedPages>>>,
    users: AtomicUsize,
}

impl ContextState {
    /// Returns the context's state, which is made on first use.
    ///
    /// # Safety
    ///
    /// `raw` must be a live context.
    pub unsafe fn of(raw: Handle<CUcontext>) -> Result<Arc<Self>> {
        // SAFETY: the caller keeps the context alive.
        let id = unsafe { context_id(raw.0) }?;
        if let Some(known) = unpoisoned(STATES.read()).get(&id) {
            return Ok(known.clone());
        }
        let new = Self {
            raw,
            id,
            pool: Pool::new(raw, id),
            foreign_streams: ForeignStreams::default(),
            extras: Extras::default(),
            mapped: Mutex::default(),
            users: AtomicUsize::new(0),
        };
        let state = unpoisoned(STATES.write()).entry(id).or_insert(Arc::new(new)).clone();
        // SAFETY: as above.
        unsafe { state.forget_destroyed_contexts() };
        Ok(state)
    }

    /// Drops the states of contexts that have been destroyed. Their events went with them, so no
    /// driver object is destroyed here.
    ///
    /// # Safety
    ///
    /// This state's own context must be alive.
    unsafe fn forget_destroyed_contexts(&self) {
        let is_unused = |state: &&Arc<Self>| Arc::strong_count(state) == 1;
        let unused: Vec<_> =
            unpoisoned(STATES.read()).values().filter(is_unused).cloned().collect();
        let mut ended = Vec::new();
        let mut in_doubt = Vec::new();
        for state in unused {
            let pages = unpoisoned(state.mapped.lock()).first().cloned();
            match pages {
                // SAFETY: the caller keeps our context alive.
                Some(pages) => ended.extend(unsafe { self.is_forgotten(&pages) }.then_some(state)),
                // A new context with the same handle proves that the old one has gone.
                None if state.raw == self.raw => ended.push(state),
                None => in_doubt.push(state),
            }
        }
        in_doubt.truncate(in_doubt.len().saturating_sub(MAX_IN_DOUBT));
        let mut states = unpoisoned(STATES.write());
        for state in &ended {
            states.remove(&state.id);
        }
        for state in &in_doubt {
            // Another thread may have used it meanwhile.
            if Arc::strong_count(state) == 2 && unpoisoned(state.mapped.lock()).is_empty() {
                states.remove(&state.id);
            }
        }
    }

    /// Returns whether the driver has forgotten another context's mapped pages. That tells us that
    /// the context is gone, without using its handle, which may be dead.
    ///
    /// # Safety
    ///
    /// This state's own context must be alive.
    unsafe fn is_forgotten(&self, pages: &MappedPages) -> bool {
        // SAFETY: the caller keeps the context alive.
        let guards = (unsafe { Entered::new(self.raw.0) }, Relaxed::enter());
        guards.0.is_ok() && guards.1.is_ok() && !pages.is_registered()
    }

    pub fn add_user(&self) {
        self.users.fetch_add(1, Ordering::Relaxed);
    }

    /// Destroys the pooled events with the last user, who must still keep the context alive.
    pub fn remove_user(&self) {
        let is_last = self.users.fetch_sub(1, Ordering::AcqRel) == 1;
        // SAFETY: the caller keeps the context alive.
        if is_last && !unsafe { was_reset(self.raw, self.id) } {
            self.pool.destroy_all();
        }
    }
}
