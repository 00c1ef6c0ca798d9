//! Follows an `nvcc` to the toolkit that it belongs to.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, iter};

/// The folders that may be the root of `nvcc`'s toolkit, the likeliest first.
///
/// Usually that is where the real file is. But Nix and Spack keep the compiler in a package of
/// its own, and the toolkit is a tree of links, so each link on the way may be in the root too.
pub fn roots(nvcc: &Path, variables: &HashMap<OsString, OsString>) -> Vec<PathBuf> {
    // This also rules out a loop of links.
    if !nvcc.is_file() {
        return Vec::new();
    }
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain: Vec<PathBuf> = iter::successors(Some(nvcc.to_owned()), follow).collect();
    let folders = chain.iter().rev().filter_map(|file| file.parent());
    // `bin` may itself be a link.
    let folders = folders.flat_map(|bin| bin.canonicalize().into_iter().chain([bin.to_owned()]));
    let parents = folders.filter_map(|bin| Some(bin.parent()?.to_owned()));
    parents.chain(reported_root(nvcc, variables)).flat_map(fs::canonicalize).collect()
}

/// Asks `nvcc` itself, which is the only way through a script that wraps it.
fn reported_root(nvcc: &Path, variables: &HashMap<OsString, OsString>) -> Option<PathBuf> {
    // It prints its settings, and then stops, since it does not know this kind of file.
    let output = Command::new(nvcc).args(["-v", "nothing"]).env_clear().envs(variables).output();
    let settings = String::from_utf8(output.ok()?.stderr).ok()?;
    settings.lines().find_map(|line| line.strip_prefix("#$ TOP=")).map(|top| top.trim().into())
}
