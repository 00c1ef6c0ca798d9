//! The variables that bring our library into a program and all its children.

use crate::own_file::preloads;
use crate::settings::{self, Settings};
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const PRELOAD: &str = "LD_PRELOAD";
const LOADER_PATH: &str = "LD_LIBRARY_PATH";
const INJECTION: &str = "CUDA_INJECTION64_PATH";
const ASAN_OPTIONS: &str = "ASAN_OPTIONS";

pub type Changes = Vec<(&'static str, OsString)>;

pub fn changes(settings: &Settings) -> Result<Changes> {
    let library = std::env::current_exe()?;
    ensure!(library.is_file(), "{} has been removed", library.display());
    let file_name = library.file_name().unwrap_or_default();
    let has_any = |text: &OsStr, bytes: &[u8]| text.as_bytes().iter().any(|it| bytes.contains(it));
    ensure!(
        !has_any(library.as_os_str(), b":;$") && !has_any(file_name, b" "),
        "the loader cannot read a path with : ; or $, or a file name with a space, as in {}",
        library.display()
    );
    // An outer command may have put another copy in these variables.
    let is_ours = |path: &Path| path.ends_with(file_name);
    let mut changes = vec![
        (settings::VARIABLE, serde_json::to_string(settings)?.into()),
        // A program built with AddressSanitizer refuses to start behind any preloaded library.
        (ASAN_OPTIONS, appended(ASAN_OPTIONS, "verify_asan_link_order=0".as_ref())),
    ];
    // A space ends an entry of that list, but not one of the loader's path.
    let name = match library.parent().filter(|_| has_any(library.as_os_str(), b" ")) {
        Some(folder) => {
            changes.push((LOADER_PATH, appended(LOADER_PATH, folder.as_ref())));
            file_name
        }
        None => library.as_os_str(),
    };
    let old = std::env::var_os(PRELOAD).unwrap_or_default();
    let others = preloads(old.as_bytes()).filter(|entry| !is_ours(entry)).map(Path::as_os_str);
    changes.push((PRELOAD, others.chain([name]).collect::<Vec<_>>().join(":".as_ref())));
    // A profiler or a sanitizer around us needs this variable more than we do.
    if std::env::var_os(INJECTION).is_none_or(|path| is_ours(path.as_ref())) {
        changes.push((INJECTION, library.clone().into()));
    }
    Ok(changes)
}

/// Adds an entry to a list with colons, unless it is there already.
fn appended(variable: &str, entry: &OsStr) -> OsString {
    match std::env::var_os(variable).filter(|old| !old.is_empty()) {
        Some(old) if std::env::split_paths(&old).any(|it| it == entry) => old,
        Some(old) => [&old, entry].join(":".as_ref()),
        None => entry.into(),
    }
}
