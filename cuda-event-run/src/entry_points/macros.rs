//! Turns each line of the table into wrappers.

use crate::driver::Real;
use std::ffi::c_void;

/// One of the driver's entry points, and our wrapper for it.
pub struct Wrapped {
    pub real: &'static Real,
    pub wrapper: fn() -> *mut c_void,
}

/// Calls the real driver, or gives its code for a call that it is too old for.
macro_rules! call_real {
    ($real:expr, ($($argument:ident: $type:ty),*)) => {
        match $real.address() {
            // SAFETY: this is the entry point's signature, and the arguments are the program's.
            Some(address) => unsafe {
                type Function = unsafe extern "C" fn($($type),*) -> CUresult;
                std::mem::transmute::<std::ptr::NonNull<c_void>, Function>(address)($($argument),*)
            },
            None => CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
        }
    };
}

/// Makes a module for one entry point. Its `WRAPPED` holds a private function, since the loader
/// could bind an exported name to another library's.
macro_rules! wrapper {
    ($linkage:ident $name:ident ($($argument:ident: $type:ty),*) |$real:ident| $body:expr) => {
        mod $name {
            use super::*;

            static REAL: Real = Real::new(stringify!($name));
            pub const WRAPPED: Wrapped = Wrapped { real: &REAL, wrapper: || wrapper as *mut c_void };

            unsafe extern "C" fn wrapper($($argument: $type),*) -> CUresult {
                let $real = || call_real!(REAL, ($($argument: $type),*));
                $body
            }

            export!($linkage $name($($argument: $type),*));
        }
    };
}

/// Programs look for a newer entry point by name to learn whether the driver has it, so one that
/// is `unlisted` is given out only by `cuGetProcAddress`.
macro_rules! export {
    (unlisted $($signature:tt)*) => {};
    (exported $name:ident($($argument:ident: $type:ty),*)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> CUresult {
            // SAFETY: the program keeps the entry point's contract.
            unsafe { wrapper($($argument),*) }
        }
    };
}

/// Each line has the names that share a signature, what comes before the driver's call, and what
/// comes after it.
macro_rules! wrappers {
    ($($linkage:ident [$($name:ident)+] $arguments:tt, $before:expr, $after:expr;)*) => {
        $($(wrapper!($linkage $name $arguments |real| {
            // SAFETY: the hooks need only that the program's arguments are valid for its own call.
            #[allow(unused_unsafe)]
            unsafe { wrap(stringify!($name), $before, real, $after) }
        });)+)*

        pub const WRAPPED: &[Wrapped] = &[$($($name::WRAPPED),+),*];
    };
}
