//! Our one file is both the command and the library, under whatever name the user has given it.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

unsafe extern "C" {
    /// The command's first instruction.
    fn cuda_event_entry();
}

/// Whether the process was started from this file, rather than having it preloaded.
pub fn is_the_command() -> bool {
    // SAFETY: this only reads what the kernel gave the process.
    unsafe { libc::getauxval(libc::AT_ENTRY) as usize == (cuda_event_entry as *const ()).addr() }
}

/// Returns the path by which the loader knows the library.
pub fn loaded_path() -> &'static Path {
    // SAFETY: the loader knows where our own code is, and keeps the name while we are loaded.
    let path = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(cuda_event_entry as _, &mut found);
        CStr::from_ptr(found.dli_fname)
    };
    OsStr::from_bytes(path.to_bytes()).as_ref()
}

/// Splits the value of `LD_PRELOAD` as the loader does.
pub fn preloads(list: &[u8]) -> impl Iterator<Item = &Path> {
    let entries = list.split(|byte| b": ".contains(byte)).filter(|entry| !entry.is_empty());
    entries.map(|entry| OsStr::from_bytes(entry).as_ref())
}
