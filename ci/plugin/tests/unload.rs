//! A host that unloads the plugin while cuda-event still has a thread in it.

use libloading::os::unix::Library;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

const LIMIT_MS: u64 = 50;
/// Once the gate's thread has got going, glibc keeps the plugin loaded for its thread-locals. So
/// only some tries unload it early enough, and each needs a plugin that has never been loaded.
const COPIES: usize = 16;

#[test]
fn a_plugin_that_used_a_gate_outlives_its_unloading() {
    let original = env::current_exe().unwrap().with_file_name("libplugin.so");
    let folder = tempfile::tempdir().unwrap();
    for copy in 0..COPIES {
        let path = folder.path().join(format!("plugin-{copy}.so"));
        fs::copy(&original, &path).unwrap();
        use_and_unload(&path);
    }
    // The gates' threads wake at the limit, and would crash the host if their code were gone.
    thread::sleep(Duration::from_millis(4 * LIMIT_MS));
}

fn use_and_unload(path: &Path) {
    // SAFETY: loading it runs only the standard library's start-up code.
    let open = |flags| unsafe { Library::open(Some(path), libc::RTLD_LAZY | flags) };
    open(0).unwrap().close().unwrap();
    assert!(open(libc::RTLD_NOLOAD).is_err(), "a plugin that did nothing must unload");

    let plugin = open(0).unwrap();
    // SAFETY: this is the signature in lib.rs.
    let use_a_gate = *unsafe { plugin.get::<extern "C" fn(u64)>(b"use_a_gate") }.unwrap();
    // A caller that lived on would keep the plugin loaded too.
    thread::spawn(move || use_a_gate(LIMIT_MS)).join().unwrap();
    plugin.close().unwrap();
    assert!(open(libc::RTLD_NOLOAD).is_ok(), "the plugin was unloaded");
}
