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

/// Keeps the driver from loading us as a tool, in a process where we are at work already. A driver
/// that has loaded a tool writes no dumps.
pub fn withdraw_as_tool() {
    const NAME: &CStr = c"CUDA_INJECTION64_PATH";
    const NEW_END: &[u8] = b"_UNUSED=";
    // SAFETY: the value is a C string that follows its name, in memory that the process may write.
    // Renaming it there is safe beside other threads' `getenv`, where `unsetenv` is not.
    unsafe {
        let value = libc::getenv(NAME.as_ptr());
        let path = (!value.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(value).to_bytes()));
        if path.is_some_and(|path| Path::new(path).file_name() == loaded_path().file_name()) {
            value.sub(NEW_END.len()).copy_from(NEW_END.as_ptr().cast(), NEW_END.len());
        }
    }
}

/// Splits the value of `LD_PRELOAD` as the loader does.
pub fn preloads(list: &[u8]) -> impl Iterator<Item = &Path> {
    let entries = list.split(|byte| b": ".contains(byte)).filter(|entry| !entry.is_empty());
    entries.map(|entry| OsStr::from_bytes(entry).as_ref())
}
