//! Tells a context from the one that a reset puts in its place, under the same handle.

use super::codes::{check_driver, is};
use super::handle::Handle;
use crate::error::{ErrorKind, Result};
use crate::sys::{CUcontext, CUresult};

/// Returns a number that no other context of this process has had or will have.
///
/// # Safety
///
/// `raw` must be a live context, a primary one, or null for the current one.
#[inline]
pub unsafe fn context_id(raw: CUcontext) -> Result<u64> {
    let mut id = 0;
    // SAFETY: the caller vouches for the context, and the pointer is to a local.
    unsafe { driver!(cuCtxGetId(raw, &mut id)) }.map(|()| id)
}

/// Returns whether context `id` is gone, so that its events and streams must not reach the driver.
///
/// # Safety
///
/// `raw` must be that context's handle, and the caller must hold what keeps it alive.
#[inline]
pub unsafe fn was_reset(raw: Handle<CUcontext>, id: u64) -> bool {
    // SAFETY: only a reset ends a context that is held, and that leaves its handle valid.
    match unsafe { context_id(raw.0) } {
        Ok(current) => current != id,
        Err(error) => {
            error.kind() == ErrorKind::ContextDestroyed
                || is(&error, CUresult::CUDA_ERROR_INVALID_CONTEXT)
        }
    }
}

/// Gives the driver's own error for a query in a context that was reset.
#[inline]
pub fn refuse_query_if(was_reset: bool) -> Result<()> {
    if was_reset {
        check_driver("cuEventQuery", CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED)
    } else {
        Ok(())
    }
}
