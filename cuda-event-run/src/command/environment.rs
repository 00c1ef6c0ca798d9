//! The variables that bring our library into a program and all its children.

use crate::settings::{self, LIBRARY, Settings};
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const PRELOAD: &str = "LD_PRELOAD";
const LOADER_PATH: &str = "LD_LIBRARY_PATH";
const INJECTION: &str = "CUDA_INJECTION64_PATH";
const ASAN_OPTIONS: &str = "ASAN_OPTIONS";

pub type Changes = Vec<(&'static str, OsString)>;

pub fn changes(settings: Settings) -> Result<Changes> {
    let library = std::env::current_exe()?.with_file_name(LIBRARY);
    ensure!(library.is_file(), "{} is missing; keep it beside the command", library.display());
    let has_any = |bytes: &[u8]| library.as_os_str().as_bytes().iter().any(|it| bytes.contains(it));
    ensure!(!has_any(b":;$"), "the loader would misread the : ; or $ in {}", library.display());
    let mut changes = vec![
        (settings::VARIABLE, settings.encode().into()),
        // A program built with AddressSanitizer refuses to start behind any preloaded library.
        (ASAN_OPTIONS, appended(ASAN_OPTIONS, "verify_asan_link_order=0".as_ref())),
    ];
    // A space ends an entry of that list, but not one of the loader's path.
    let name = match library.parent().filter(|_| has_any(b" ")) {
        Some(folder) => {
            changes.push((LOADER_PATH, appended(LOADER_PATH, folder.as_ref())));
            LIBRARY.as_ref()
        }
        None => library.as_os_str(),
    };
    changes.push((PRELOAD, preloaded(name)));
    // A profiler or a sanitizer around us needs this variable more than we do.
    if std::env::var_os(INJECTION).is_none_or(|path| is_ours(path.as_bytes())) {
        changes.push((INJECTION, library.into()));
    }
    Ok(changes)
}

fn is_ours(path: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(path)).ends_with(LIBRARY)
}

/// Puts our library last, in place of an outer command's.
fn preloaded(library: &OsStr) -> OsString {
    let old = std::env::var_os(PRELOAD).unwrap_or_default();
    let entries = old.as_bytes().split(|byte| b": ".contains(byte));
    let others = entries.filter(|entry| !entry.is_empty() && !is_ours(entry));
    others.map(OsStr::from_bytes).chain([library]).collect::<Vec<_>>().join(":".as_ref())
}

/// Adds an entry to a list with colons, unless it is there already.
fn appended(variable: &str, entry: &OsStr) -> OsString {
    match std::env::var_os(variable).filter(|old| !old.is_empty()) {
        Some(old) if std::env::split_paths(&old).any(|it| it == entry) => old,
        Some(old) => [&old, entry].join(":".as_ref()),
        None => entry.into(),
    }
}
