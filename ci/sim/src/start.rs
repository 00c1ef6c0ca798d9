//! `cuInit`, and the tool that it loads.

use crate::entry::call;
use crate::*;
use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering};

/// Starts the tool that `CUDA_INJECTION64_PATH` names. A missing file is ignored.
fn start_tool() {
    let Some(path) = std::env::var_os("CUDA_INJECTION64_PATH") else { return };
    let path = CString::new(path.into_vec()).unwrap();
    // SAFETY: the names are C strings, and a tool's function has this type.
    unsafe {
        let tool = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        if !tool.is_null() {
            let start = libc::dlsym(tool, c"InitializeInjection".as_ptr());
            let start = std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> i32>>(start);
            start.map(|start| start());
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> Code {
    // The tool may call the driver, so no lock is held meanwhile.
    static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);
    if !HAS_BEEN_CALLED.swap(true, Ordering::Relaxed) {
        start_tool();
        dump_request::listen();
    }
    call("cuInit", |_| {
        if std::env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|devices| devices.is_empty()) {
            return Err(NO_DEVICE);
        }
        Ok(())
    })
}
list_entry_point!(cuInit);
