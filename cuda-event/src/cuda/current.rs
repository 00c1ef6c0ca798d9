//! The calling thread's current context.

use crate::error::Result;
use crate::sys::CUcontext;
use std::marker::PhantomData;
use std::ptr;

/// Keeps a context current on this thread until dropped.
pub(super) struct Entered<'a> {
    pushed: bool,
    _this_thread: PhantomData<&'a *const ()>,
}

impl Entered<'_> {
    /// # Safety
    ///
    /// `context` must outlive the guard.
    #[inline]
    pub unsafe fn new(context: CUcontext) -> Result<Self> {
        let mut current = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuCtxGetCurrent(&mut current)) }?;
        let pushed = current != context;
        if pushed {
            // SAFETY: the caller keeps the context alive.
            unsafe { driver!(cuCtxPushCurrent(context)) }?;
        }
        Ok(Self { pushed, _this_thread: PhantomData })
    }
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: this pops what `new` pushed on this thread, into a temporary.
            let _ = unsafe { driver!(cuCtxPopCurrent(&mut ptr::null_mut())) };
        }
    }
}
