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

use crate::{output, own_file, process, sync};
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

/// This covers a driver that the program links, even if the program has a hook of its own.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = __gmon_start__;

#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    if own_file::is_the_command() {
        return;
    }
    sync::shielded(|| {
        // The program may change both of these later.
        output::remember_standard_error();
        is_preloaded();
        if !process::has_started() {
            redirect::redirect_any_new_driver();
        }
    });
}

/// ThreadSanitizer cannot see our locks, and would fail the program for races that are not there.
#[unsafe(no_mangle)]
extern "C" fn __tsan_default_suppressions() -> *const c_char {
    c"called_from_lib:/cuda-event$".as_ptr()
}

/// The driver calls this as it starts, because the command has set `CUDA_INJECTION64_PATH`. That
/// is too late to wrap it, but it does reach a process that has dropped `LD_PRELOAD`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    // NVIDIA's OpenCL starts the driver past our wrapper, and the program may still use CUDA later.
    sync::shielded(|| {
        if !(is_preloaded() && redirect::covers_every_driver()) {
            process::check_that_we_see_the_start();
        }
    });
    1
}

/// If the driver has loaded us instead, the program may already hold its real entry points.
fn is_preloaded() -> bool {
    static IS_PRELOADED: OnceLock<bool> = OnceLock::new();
    *IS_PRELOADED.get_or_init(|| {
        // SAFETY: the name is a C string, and so is any value. Nothing is allocated this early.
        let variable = |name: &CStr| unsafe {
            let value = libc::getenv(name.as_ptr());
            if value.is_null() { &[][..] } else { CStr::from_ptr(value).to_bytes() }
        };
        let library = own_file::loaded_path();
        // The loader finds a bare name only through its path, which a script may have replaced.
        let mut folders = variable(c"LD_LIBRARY_PATH").split(|byte| b":;".contains(byte));
        let is_on_path = folders.any(|it| library.parent() == Some(OsStr::from_bytes(it).as_ref()));
        own_file::preloads(variable(c"LD_PRELOAD")).any(|entry| {
            let is_bare = entry.file_name() == Some(entry.as_os_str());
            entry.file_name() == library.file_name() && (!is_bare || is_on_path)
        })
    })
}
