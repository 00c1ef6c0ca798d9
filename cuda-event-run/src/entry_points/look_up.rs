//! The entry points through which a program starts the driver, and finds its others.

use super::macros::Wrapped;
use super::table;
use crate::call::shielded;
use crate::driver::Real;
use crate::process;
use cuda_event::sys::CUresult;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::NonNull;

const WRAPPED: [Wrapped; 3] =
    [cuInit::WRAPPED, cuGetProcAddress::WRAPPED, cuGetProcAddress_v2::WRAPPED];

wrapper!(exported cuInit(flags: c_uint) |real| {
    let result = real();
    if result == CUresult::CUDA_SUCCESS {
        shielded(process::start);
    }
    result
});

wrapper!(exported cuGetProcAddress(
    name: *const c_char, found: *mut *mut c_void, version: c_int, flags: u64
) |real| {
    // SAFETY: `found` is the program's argument to this call.
    unsafe { substitute(real(), found) }
});

wrapper!(exported cuGetProcAddress_v2(
    name: *const c_char, found: *mut *mut c_void, version: c_int, flags: u64, status: *mut c_void
) |real| {
    // SAFETY: as above.
    unsafe { substitute(real(), found) }
});

/// Replaces the driver's answer if it is the very function that one of ours wraps. One name stands
/// for several signatures, so only the address says which the program has been given.
///
/// # Safety
///
/// If `result` is a success, the driver must have written to `found`.
unsafe fn substitute(result: CUresult, found: *mut *mut c_void) -> CUresult {
    if result != CUresult::CUDA_SUCCESS {
        return result;
    }
    // SAFETY: the caller vouches for the pointer.
    if let Some(found) = unsafe { found.as_mut() }.filter(|found| !found.is_null()) {
        let mut all = WRAPPED.iter().chain(table::WRAPPED);
        if let Some(wrapped) = all.find(|it| it.real.address() == NonNull::new(*found)) {
            *found = (wrapped.wrapper)();
        }
    }
    result
}
