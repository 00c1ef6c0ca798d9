//! The variables that put our library in front of the driver, for a program and all its children.

use crate::loader_folder;
use anyhow::Result;
use cuda_event_run::settings::{self, DUMP_FILE, DUMP_PIPE, Settings};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

const LOADER_PATH: &str = "LD_LIBRARY_PATH";
/// A kernel's name needs only its code. `skip_abort` leaves the exit to us.
const DUMP_FLAGS: &str = "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,\
                          skip_local_memory,skip_constbank_memory,skip_abort";

pub type Changes = Vec<(&'static str, OsString)>;

pub fn changes(settings: Settings, driver: &Path) -> Result<Changes> {
    let folder = loader_folder::prepare(driver)?;
    let mut changes =
        vec![(LOADER_PATH, loader_path(&folder)), (settings::VARIABLE, settings.encode().into())];
    if settings.abort {
        // Several hosts may share the folder, and use the same process ids.
        let run = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos();
        changes.extend([
            ("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1".into()),
            ("CUDA_COREDUMP_GENERATION_FLAGS", DUMP_FLAGS.into()),
            (DUMP_PIPE, folder.with_file_name(format!("{run:x}-%p.pipe")).into()),
            (DUMP_FILE, folder.with_file_name(format!("{run:x}-%p.dump")).into()),
        ]);
    }
    Ok(changes)
}

/// Returns one of the driver's variables for dumps, if any is set.
pub fn dump_variable() -> Option<String> {
    let mut names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.find(|name| name.starts_with("CUDA_") && name.contains("COREDUMP"))
}

/// Puts the folder first, and only once. An empty entry would mean the current directory.
fn loader_path(folder: &Path) -> OsString {
    let mut path = OsString::from(folder);
    let Some(old) = std::env::var_os(LOADER_PATH).filter(|old| !old.is_empty()) else {
        return path;
    };
    for entry in old.as_bytes().split(|byte| *byte == b':').map(OsStr::from_bytes) {
        if entry != folder {
            path.push(":");
            path.push(entry);
        }
    }
    path
}
