//! Finds out whether the loader will ignore our variables, as it does for a privileged program.

use rustix::process::{getgid, getuid};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;

/// Such a program cannot tell of this itself, since none of our code is loaded into it.
pub fn are_raised_by(program: &OsStr) -> bool {
    let Ok(path) = which::which(program) else { return false };
    let Ok(file) = path.metadata() else { return false };
    let has_capabilities =
        || rustix::fs::getxattr(&path, "security.capability", &mut [0; 0]).is_ok();
    file.mode() & libc::S_ISUID != 0 && file.uid() != getuid().as_raw()
        || file.mode() & libc::S_ISGID != 0 && file.gid() != getgid().as_raw()
        || !getuid().is_root() && has_capabilities()
}
