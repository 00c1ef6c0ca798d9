//! Stands in for a tool that receives NVTX ranges, if `NVTX_INJECTION64_PATH` names this library.
//!
//! It counts "range NAME" for each range that starts, and "ended ranges".

use crate::entry::lock;
use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: u32 = 1;
const RANGE_START_A: usize = 5;
const RANGE_END: usize = 7;

/// The addresses of NVTX's own function pointers, by their numbers.
type Slots = *mut *mut *const ();

#[repr(C)]
struct Callbacks {
    size: usize,
    slots_of_module: unsafe extern "C" fn(u32, *mut Slots, *mut u32) -> i32,
}

unsafe extern "C" fn start_range(name: *const c_char) -> u64 {
    // SAFETY: NVTX passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    lock().count(format!("range {name}").leak());
    1
}

extern "C" fn end_range(_range: u64) {
    lock().count("ended ranges");
}

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    table: extern "C" fn(u32) -> *const Callbacks,
) -> i32 {
    let (mut slots, mut count) = (null_mut(), 0);
    // SAFETY: these are the layouts and numbers in NVTX's nvtxTypes.h.
    unsafe {
        ((*table(CALLBACKS_TABLE)).slots_of_module)(CORE_MODULE, &mut slots, &mut count);
        **slots.add(RANGE_START_A) = start_range as *const ();
        **slots.add(RANGE_END) = end_range as *const ();
    }
    1
}
