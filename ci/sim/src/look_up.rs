//! `cuGetProcAddress`, through which the runtime finds every other entry point.

use crate::entry::Out;
use std::ffi::{CStr, CString, c_char, c_void};

const PER_THREAD_DEFAULT_STREAM: u64 = 2;

/// Looks in this library alone, since another may have the same names.
fn own_symbol(name: String) -> Option<*mut c_void> {
    let name = CString::new(name).ok()?;
    // SAFETY: `dladdr` fills in a local with the name of this library, which is loaded.
    let address = unsafe {
        let mut this: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_symbol as *const c_void, &mut this);
        libc::dlsym(
            libc::dlopen(this.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD),
            name.as_ptr(),
        )
    };
    Some(address).filter(|address| !address.is_null())
}

fn newest_entry_point(name: *const c_char, flags: u64) -> *mut c_void {
    // SAFETY: the driver's contract makes it a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let suffixes = ["_v2_ptsz", "_ptsz", "_v2", ""];
    let mut suffixes =
        suffixes.into_iter().skip(if flags == PER_THREAD_DEFAULT_STREAM { 0 } else { 2 });
    suffixes
        .find_map(|suffix| own_symbol(format!("{name}{suffix}")))
        .unwrap_or(std::ptr::null_mut())
}

entry_points! {
    fn cuGetProcAddress_v2(_sim, name: *const c_char, found: Out<*mut c_void>, _version: i32, flags: u64) {
        found.write(newest_entry_point(name, flags))
    }
}
