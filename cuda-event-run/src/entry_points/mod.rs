//! The entry points that the program gets in place of the driver's. None is exported.
//!
//! `ci/bindings/src/effects.rs` decides which calls are wrapped, and what each is taken to do.

#![allow(non_snake_case, clippy::redundant_field_names, clippy::too_many_arguments)]

use crate::call::Effect::{self, *};
use crate::call::Request::{self, *};
use crate::call::{or_default, wrap};
use crate::driver::{Real, call_real};
use crate::queues::endings::Ending;
use crate::{process, watchdog};
use cuda_event::sys::{
    CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUcontext, CUevent, CUipcEventHandle, CUresult,
    CUstream,
};
use std::ffi::{CStr, c_char, c_int, c_uchar, c_uint, c_ulonglong, c_ushort, c_void};
use std::ptr::null_mut;

/// One of the driver's entry points, and our wrapper for it.
pub struct Wrapped {
    pub real: &'static Real,
    pub wrapper: fn() -> *mut c_void,
}

macro_rules! wrappers {
    ($($name:ident($($argument:ident: $type:ty),*) => $effect:expr;)*) => {
        $(mod $name {
            use super::*;

            pub static REAL: Real = Real::new(stringify!($name));

            pub unsafe extern "C" fn wrapper($($argument: $type),*) -> CUresult {
                let driver_call = || call_real!(REAL, ($($argument: $type),*));
                // SAFETY: the effect is made of the program's arguments to this very call.
                unsafe { dispatch(&REAL, $effect, driver_call) }
            }
        })*

        /// In the order of their names.
        pub static WRAPPED: &[Wrapped] =
            &[$(Wrapped { real: &$name::REAL, wrapper: || $name::wrapper as *mut c_void }),*];
    };
}

include!("generated.rs");

pub fn find(name: &[u8]) -> Option<&'static Wrapped> {
    let index = WRAPPED.binary_search_by_key(&name, |wrapped| wrapped.real.name.as_bytes());
    Some(&WRAPPED[index.ok()?])
}

/// Two calls must be seen even before the driver has started.
///
/// # Safety
///
/// As for [`wrap`].
#[inline(always)]
unsafe fn dispatch(
    real: &'static Real,
    effect: Effect,
    driver_call: impl Fn() -> CUresult,
) -> CUresult {
    let (name, found) = match effect {
        Starts => return process::start_driver(driver_call),
        LooksUp { name, found } => (name, found),
        Reads => {
            let result = driver_call();
            watchdog::check_for_fault(real, result);
            return result;
        }
        // SAFETY: the caller vouches for the effect.
        _ => return unsafe { wrap(real, effect, &driver_call) },
    };
    let result = driver_call();
    if result == CUresult::CUDA_SUCCESS && !name.is_null() && !found.is_null() {
        // SAFETY: the driver has just read the name, and written the address.
        unsafe { substitute(CStr::from_ptr(name), &mut *found) };
    }
    result
}

/// Replaces the driver's answer if it is the very function that one of ours wraps. One name stands
/// for several signatures, so only the address says which the program has been given.
fn substitute(name: &CStr, found: &mut *mut c_void) {
    let is_it = |Wrapped { real, .. }: &&Wrapped| {
        real.address() == *found && real.name.as_bytes().starts_with(name.to_bytes())
    };
    if let Some(wrapped) = WRAPPED.iter().find(is_it).filter(|_| !found.is_null()) {
        *found = (wrapped.wrapper)();
    }
}

#[test]
fn every_wrapper_is_found_by_its_name() {
    assert!(WRAPPED.iter().all(|wrapped| find(wrapped.real.name.as_bytes()).is_some()));
    assert!(find(b"cuGetErrorName").is_none());
}
