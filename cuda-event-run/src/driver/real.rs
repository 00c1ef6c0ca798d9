//! The real driver's entry points.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// One of them. Its address is filled in when the driver is loaded.
pub struct Real {
    pub name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Real {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    /// Returns null if the driver is too old to have it.
    #[inline]
    pub fn address(&self) -> *mut c_void {
        self.address.load(Relaxed)
    }

    pub fn set_address(&self, address: *mut c_void) {
        self.address.store(address, Relaxed);
    }
}

/// Calls the real driver, or gives its code for a call that it is too old for.
macro_rules! call_real {
    ($real:expr, ($($argument:ident: $type:ty),*)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> CUresult;
        // SAFETY: that is the entry point's signature, and the caller keeps its contract.
        unsafe {
            match std::mem::transmute::<*mut c_void, Option<Function>>($real.address()) {
                Some(function) => function($($argument),*),
                None => CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
            }
        }
    }};
}

pub(crate) use call_real;
