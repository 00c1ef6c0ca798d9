//! What we ask the driver about the program's handles.

use super::calls::{self, KNOWN_VERSION};
use cuda_event::sys::{CUcontext, CUctx_flags, CUresult, CUstream, CUstreamCaptureMode};
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::sync::LazyLock;

const MEMORY_TYPE_ATTRIBUTE: c_uint = 2;

/// One of the driver's handles as a number, which threads can share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Handle(pub usize);

impl Handle {
    pub fn of<T>(pointer: *mut T) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn pointer<T>(self) -> *mut T {
        with_exposed_provenance_mut(self.0)
    }
}

/// Whether the driver may have calls that we have no wrapper for.
pub fn is_newer_than_our_headers() -> bool {
    static IS_NEWER: LazyLock<bool> = LazyLock::new(|| {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { calls::cuDriverGetVersion(&mut version) }.is_err() || version > KNOWN_VERSION
    });
    *IS_NEWER
}

pub fn current_context() -> Option<Handle> {
    let mut context = null_mut();
    // SAFETY: the pointer is to a local.
    let _ = unsafe { calls::cuCtxGetCurrent(&mut context) };
    (!context.is_null()).then(|| Handle::of(context))
}

/// Makes `call` with `context` current, and then restores the thread's own.
///
/// # Safety
///
/// The context must be alive.
pub unsafe fn in_context<T>(
    context: Handle,
    call: impl FnOnce() -> Result<T, CUresult>,
) -> Result<T, CUresult> {
    if current_context() == Some(context) {
        return call();
    }
    // SAFETY: the caller vouches for the context, and the pointer is to a local.
    unsafe {
        calls::cuCtxPushCurrent_v2(context.pointer())?;
        let outcome = call();
        calls::cuCtxPopCurrent_v2(&mut null_mut()).and(outcome)
    }
}

/// Whether the program has chosen how the current context waits.
pub fn has_wait_flag() -> Result<bool, CUresult> {
    let mut flags = 0;
    // SAFETY: the pointer is to a local.
    unsafe { calls::cuCtxGetFlags(&mut flags) }?;
    Ok(flags & CUctx_flags::CU_CTX_SCHED_MASK.0 != CUctx_flags::CU_CTX_SCHED_AUTO.0)
}

/// Returns a stream's regular context, and the context that was current when it was made. They
/// differ for a green context's stream.
///
/// # Safety
///
/// The stream must be alive, and not capturing.
pub unsafe fn contexts_of(stream: CUstream) -> Option<(Handle, Handle)> {
    let (mut regular, mut green) = (null_mut(), null_mut());
    // SAFETY: the caller vouches for the stream, and the pointers are to locals.
    unsafe {
        match calls::cuStreamGetCtx_v2(stream, &mut regular, &mut green) {
            Err(CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER) => {
                calls::cuStreamGetCtx(stream, &mut regular).ok()?
            }
            outcome => outcome.ok()?,
        }
        let regular = Handle::of(regular);
        Some((regular, if green.is_null() { regular } else { context_of_green(green)? }))
    }
}

/// # Safety
///
/// The green context must be one that the program has given to the call under way.
pub unsafe fn context_of_green(green: *mut c_void) -> Option<Handle> {
    let mut context: CUcontext = null_mut();
    // SAFETY: the caller vouches for the handle, and the pointer is to a local.
    unsafe { calls::cuCtxFromGreenCtx(&mut context, green) }.ok().map(|()| Handle::of(context))
}

/// Returns the device of the current context.
pub fn current_device() -> Result<c_int, CUresult> {
    let mut device = 0;
    // SAFETY: the pointer is to a local.
    unsafe { calls::cuCtxGetDevice(&mut device) }.map(|()| device)
}

pub fn has_primary_context(device: c_int) -> bool {
    let (mut flags, mut is_running) = (0, 0);
    // SAFETY: the pointers are to locals.
    let _ = unsafe { calls::cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_running) };
    is_running != 0
}

/// Returns the device's primary context, unless it is not running.
pub fn primary_context(device: c_int) -> Option<Handle> {
    let mut context = null_mut();
    has_primary_context(device).then_some(())?;
    // SAFETY: the pointer is to a local. The program's own claim outlasts our release.
    unsafe {
        calls::cuDevicePrimaryCtxRetain(&mut context, device).ok()?;
        calls::cuDevicePrimaryCtxRelease_v2(device).ok()?;
    }
    Some(Handle::of(context))
}

/// In doubt, this says yes.
///
/// # Safety
///
/// The stream must be alive.
pub unsafe fn is_capturing(stream: CUstream) -> bool {
    // SAFETY: the caller vouches for the stream.
    unsafe { capture_status(stream) != Ok(0) }
}

/// In doubt, this says no.
///
/// # Safety
///
/// The stream must be one that the program has given to the call under way.
pub unsafe fn is_known_to_capture(stream: CUstream) -> bool {
    // SAFETY: the caller vouches for the stream.
    unsafe { capture_status(stream) }.is_ok_and(|status| status != 0)
}

unsafe fn capture_status(stream: CUstream) -> Result<c_uint, CUresult> {
    let mut status = 0;
    // SAFETY: the caller vouches for the stream, and the pointer is to a local.
    unsafe { calls::cuStreamIsCapturing(stream, &mut status) }.map(|()| status)
}

/// Whether the address is in ordinary host memory, which the driver knows nothing of.
pub fn is_pageable(address: u64) -> bool {
    let (mut attribute, mut memory_type): (_, c_uint) = (MEMORY_TYPE_ATTRIBUTE, 0);
    let mut value = (&raw mut memory_type).cast();
    // SAFETY: the driver only looks the address up, and the pointers are to locals.
    let asked = unsafe { calls::cuPointerGetAttributes(1, &mut attribute, &mut value, address) };
    asked.is_ok() && memory_type == 0
}

/// Returns the name of a `CUfunction` or a `CUkernel`. Drivers before CUDA 12.3 give none.
///
/// # Safety
///
/// The handle must be one that has just been launched.
pub unsafe fn kernel_name(kernel: Handle, is_library_kernel: bool) -> Option<Box<[u8]>> {
    let mut likely_first = [calls::cuFuncGetName, calls::cuKernelGetName];
    likely_first.rotate_left(is_library_kernel.into());
    likely_first.into_iter().find_map(|get_name| {
        let mut name = null();
        // SAFETY: each refuses the other's handles, and gives a C string.
        unsafe {
            get_name(&mut name, kernel.pointer()).ok()?;
            (!name.is_null()).then(|| CStr::from_ptr(name).to_bytes().into())
        }
    })
}

/// Keeps this thread in the relaxed capture mode, in which its questions harm no other thread's
/// capture, until it is dropped.
pub struct Relaxed(c_uint);

impl Relaxed {
    pub fn new() -> Option<Self> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED.0;
        // SAFETY: the pointer is to a local.
        unsafe { calls::cuThreadExchangeStreamCaptureMode(&mut mode) }.ok().map(|()| Self(mode))
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a field.
        let _ = unsafe { calls::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}
