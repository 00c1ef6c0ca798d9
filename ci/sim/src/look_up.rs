//! `cuGetProcAddress`, through which the runtime finds every other entry point.

use crate::entry::{EntryPoint, Out};
use std::ffi::{CStr, c_char, c_void};

const PER_THREAD_DEFAULT_STREAM: u64 = 2;

// The linker puts these around the section that `list_entry_point!` fills.
unsafe extern "C" {
    static __start_entry_points: u8;
    static __stop_entry_points: u8;
}

/// The real driver does not ask the loader, whose answer an interposer can change.
fn own_symbol(name: String) -> Option<*mut c_void> {
    let start = (&raw const __start_entry_points).cast::<EntryPoint>();
    let count =
        (&raw const __stop_entry_points as usize - start as usize) / size_of::<EntryPoint>();
    // SAFETY: the section holds nothing but these.
    let table = unsafe { std::slice::from_raw_parts(start, count) };
    table.iter().find(|entry| entry.name == name).map(|entry| entry.address as *mut c_void)
}

fn newest_entry_point(name: *const c_char, flags: u64) -> *mut c_void {
    // SAFETY: the driver's contract makes it a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let suffixes = ["_v2_ptsz", "_v2_ptds", "_ptsz", "_v2", ""];
    let mut suffixes =
        suffixes.into_iter().skip(if flags == PER_THREAD_DEFAULT_STREAM { 0 } else { 3 });
    suffixes
        .find_map(|suffix| own_symbol(format!("{name}{suffix}")))
        .unwrap_or(std::ptr::null_mut())
}

entry_points! {
    fn cuGetProcAddress_v2(_sim, name: *const c_char, found: Out<*mut c_void>, _version: i32, flags: u64) {
        found.write(newest_entry_point(name, flags))
    }
}
