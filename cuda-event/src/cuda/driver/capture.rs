//! Staying out of other threads' graph captures.

use crate::error::Result;
use crate::os::fork;
use crate::sys::{self, CUstreamCaptureMode};
use std::marker::PhantomData;

/// Keeps this thread from invalidating other threads' captures, until dropped.
pub struct Relaxed {
    previous: CUstreamCaptureMode,
    _this_thread: PhantomData<*const ()>,
}

impl Relaxed {
    #[inline]
    pub fn enter() -> Result<Self> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuThreadExchangeStreamCaptureMode(&mut mode)) }?;
        Ok(Self { previous: mode, _this_thread: PhantomData })
    }
}

impl Drop for Relaxed {
    #[inline]
    fn drop(&mut self) {
        // This is in every query, and is shorter without the code that would build an error.
        if !fork::in_child() {
            // SAFETY: the pointer is to a field.
            let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.previous) };
        }
    }
}

/// Leaves a thread of ours in the relaxed mode. A callback or a kept value's drop may free memory,
/// which in the default mode would invalidate another thread's global capture.
pub fn relax_this_thread() {
    std::mem::forget(Relaxed::enter().ok());
}
