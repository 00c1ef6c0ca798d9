//! Keeps `pthread_cancel` from ending a thread inside a wrapper, where it would leave our counts wrong.

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Defers this thread's cancellation until it is dropped.
pub struct Uncancellable(c_int);

impl Uncancellable {
    pub fn new() -> Self {
        let mut previous = 0;
        // SAFETY: the pointer is to a local.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous) };
        Self(previous)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a field.
        unsafe { pthread_setcancelstate(self.0, &mut self.0) };
    }
}
