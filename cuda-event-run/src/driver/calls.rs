//! The calls that we make for ourselves. They go straight to the driver, past any other interposer.

#![allow(non_snake_case, non_upper_case_globals, clippy::too_many_arguments)]

use super::real::{Real, call_real};
use cuda_event::sys::{CUcontext, CUevent, CUresult, CUstream};
use std::ffi::{c_char, c_int, c_uint, c_ulonglong, c_void};

macro_rules! own_calls {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        mod reals {
            $(pub static $name: super::Real = super::Real::new(stringify!($name));)*
        }

        pub static OWN_CALLS: &[&Real] = &[$(&reals::$name),*];

        $(pub unsafe fn $name($($argument: $type),*) -> Result<(), CUresult> {
            match call_real!(reals::$name, ($($argument: $type),*)) {
                CUresult::CUDA_SUCCESS => Ok(()),
                code => Err(code),
            }
        })*
    };
}

include!("generated.rs");
