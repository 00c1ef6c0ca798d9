//! The real driver's entry points, and the questions that we put to it.
//!
//! No question here fails for a correct program, since compute-sanitizer would report the failure
//! as the program's own.

use crate::settings::DRIVER_ALIAS;
use cuda_event::sys::{
    self, CUcontext, CUctx_flags, CUdeviceptr, CUresult, CUstream, CUstream_flags,
    CUstreamCaptureMode, CUstreamCaptureStatus,
};
use std::ffi::{CStr, c_char, c_uint, c_void};
use std::mem::{ManuallyDrop, transmute};
use std::ptr::{NonNull, null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

const MEMORY_TYPE_ATTRIBUTE: c_uint = 2;

/// The address of an entry point that has not been looked up. Null means that the driver lacks it.
const NOT_LOOKED_UP: *mut c_void = std::ptr::dangling_mut();

/// One of the real driver's entry points. It takes no lock, so it works in the child of a fork.
pub struct Real {
    pub name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Real {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(NOT_LOOKED_UP) }
    }

    /// Returns `None` if the driver is too old to have it.
    #[inline]
    pub fn address(&self) -> Option<NonNull<c_void>> {
        let address = self.address.load(Relaxed);
        if address == NOT_LOOKED_UP { self.look_up() } else { NonNull::new(address) }
    }

    #[cold]
    fn look_up(&self) -> Option<NonNull<c_void>> {
        // SAFETY: we depend on that library, so it is loaded already. Only an address is read.
        let address = unsafe {
            let driver = ManuallyDrop::new(libloading::Library::new(DRIVER_ALIAS).ok()?);
            driver.get::<*mut c_void>(self.name.as_bytes()).map_or(null_mut(), |found| *found)
        };
        self.address.store(address, Relaxed);
        NonNull::new(address)
    }
}

/// The driver said no, or we gave up. Either way, the program's own call comes next.
#[derive(Debug)]
pub struct Declined;

pub fn check(code: CUresult) -> Result<(), Declined> {
    if code == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(Declined) }
}

/// Turns a query's code into whether the work has finished.
pub fn is_finished(code: CUresult) -> Result<bool, Declined> {
    if code == CUresult::CUDA_ERROR_NOT_READY { Ok(false) } else { check(code).map(|()| true) }
}

/// Returns null if the thread has none.
pub fn current_context() -> CUcontext {
    let mut context = null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { sys::cuCtxGetCurrent(&mut context) };
    context
}

/// Whether the program has chosen how the current context waits.
pub fn has_wait_flag() -> bool {
    let mut flags = 0;
    if !current_context().is_null() {
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuCtxGetFlags(&mut flags) };
    }
    flags & CUctx_flags::CU_CTX_SCHED_MASK.0 != CUctx_flags::CU_CTX_SCHED_AUTO.0
}

/// In doubt, this says yes.
///
/// # Safety
///
/// The stream must be one that the program has given to the call under way.
pub unsafe fn is_capturing(stream: CUstream) -> bool {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE;
    // SAFETY: the caller vouches for the stream, and the pointer is to a local.
    let asked = check(unsafe { sys::cuStreamIsCapturing(stream, &mut status) });
    asked.is_err() || status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE
}

/// Whether a wait for the legacy stream may cover this one. In doubt, this says yes.
///
/// # Safety
///
/// As for [`is_capturing`].
pub unsafe fn joins_legacy_stream(stream: CUstream) -> bool {
    let mut flags = 0;
    // SAFETY: the caller vouches for the stream, and the pointer is to a local.
    unsafe {
        // A capture runs nothing, and asking for the flags can invalidate it.
        if is_capturing(stream) {
            return false;
        }
        sys::cuStreamGetFlags(stream, &mut flags);
    }
    flags & CUstream_flags::CU_STREAM_NON_BLOCKING.0 == 0
}

/// Whether the address is in ordinary host memory, which the driver knows nothing of.
pub fn is_pageable(address: CUdeviceptr) -> bool {
    static GET_ATTRIBUTES: Real = Real::new("cuPointerGetAttributes");
    type GetAttributes =
        unsafe extern "C" fn(c_uint, *const c_uint, *const *mut c_uint, CUdeviceptr) -> CUresult;
    let Some(function) = GET_ATTRIBUTES.address() else { return false };
    let mut memory_type = 0;
    // SAFETY: that is its signature, it only looks the address up, and the pointers are to locals.
    let code = unsafe {
        let function = transmute::<NonNull<c_void>, GetAttributes>(function);
        function(1, &MEMORY_TYPE_ATTRIBUTE, &(&raw mut memory_type), address)
    };
    check(code).is_ok() && memory_type == 0
}

/// Returns the name of a `CUfunction` or a `CUkernel`. Drivers before CUDA 12.3 give none.
///
/// # Safety
///
/// The handle must be one that has just been launched.
pub unsafe fn kernel_name(handle: *mut c_void, is_library_kernel: bool) -> Option<Box<[u8]>> {
    static OF_FUNCTION: Real = Real::new("cuFuncGetName");
    static OF_KERNEL: Real = Real::new("cuKernelGetName");
    type GetName = unsafe extern "C" fn(*mut *const c_char, *mut c_void) -> CUresult;
    let mut likely_first = [&OF_FUNCTION, &OF_KERNEL];
    likely_first.rotate_left(is_library_kernel.into());
    likely_first.into_iter().find_map(|real| {
        let mut name = null();
        // SAFETY: both have that signature, refuse the other's handles, and give a C string.
        unsafe {
            let function = transmute::<NonNull<c_void>, GetName>(real.address()?);
            check(function(&mut name, handle)).ok()?;
            (!name.is_null()).then(|| CStr::from_ptr(name).to_bytes().into())
        }
    })
}

/// Runs `queries` in the relaxed capture mode, in which they harm no other thread's capture.
pub fn relaxed<T>(queries: impl FnOnce() -> Result<T, Declined>) -> Result<T, Declined> {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a local.
    let mut exchange = || check(unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) });
    exchange()?;
    let outcome = queries();
    exchange().and(outcome)
}
