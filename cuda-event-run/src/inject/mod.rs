//! How the program comes to call our wrappers.
//!
//! This library is preloaded, and exports none of the driver's names. So the loader finds whichever
//! driver it would have found, and other preloaded libraries stay in front of us. Once the driver
//! is loaded, and before its code has run, we point its symbols at our wrappers.
//!
//! We learn of that through `__gmon_start__`. It is a hook for profilers, which the start-up code
//! of every library calls if somebody has defined it. Wrapping `dlopen` instead would change the
//! folders that it searches, since those depend on its caller.

mod loaded_object;
mod redirect;

use crate::{output, process, sync};
use std::ffi::{c_char, c_int};

/// This covers a driver that the program links, even if the program has a hook of its own.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = __gmon_start__;

#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    sync::shielded(|| {
        output::remember_standard_error();
        if !process::has_started() {
            redirect::redirect_any_new_driver();
        }
    });
}

/// ThreadSanitizer cannot see our locks, and would fail the program for races that are not there.
#[unsafe(no_mangle)]
extern "C" fn __tsan_default_suppressions() -> *const c_char {
    c"called_from_lib:libcuda_event_run.so".as_ptr()
}

/// The driver calls this as it starts, because the command has set `CUDA_INJECTION64_PATH`. That
/// is too late to wrap it, but it does reach a process that has dropped `LD_PRELOAD`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    sync::shielded(process::check_that_we_see_the_start);
    1
}
