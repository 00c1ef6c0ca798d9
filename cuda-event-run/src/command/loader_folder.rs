//! The folder that goes first on the loader's path.
//!
//! It holds three links: our library under the driver's two names, and the real driver under
//! another. Its name depends only on where those two files are, so every run shares it. It lies in
//! the user's cache, since a folder in `/tmp` could be cleaned away and made again by someone else.

use anyhow::{Context, Result, ensure};
use cuda_event_run::settings::DRIVER_ALIAS;
use libloading::Library;
use std::ffi::{CStr, OsStr, c_void};
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

const OUR_LIBRARY: &str = "libcuda_event_run.so";
const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// Returns the driver that the program would load without us.
pub fn find_driver() -> Option<PathBuf> {
    let found = file_with(OsStr::new("libcuda.so.1"), c"cuDeviceGetCount")?;
    // Inside another run, the loader reaches the driver through that run's link.
    if found.ends_with(DRIVER_ALIAS) {
        fs::read_link(found).ok()
    } else {
        std::path::absolute(found).ok()
    }
}

/// Loads a library, and returns the file in which it finds `symbol`.
fn file_with(library: &OsStr, symbol: &CStr) -> Option<PathBuf> {
    // SAFETY: the driver's initialisers may run in any program. Only the symbol's address is read,
    // and `dladdr` gives a C string that lives as long as the library, which is never unloaded.
    unsafe {
        let library = std::mem::ManuallyDrop::new(Library::new(library).ok()?);
        let address = *library.get::<*const c_void>(symbol.to_bytes_with_nul()).ok()?;
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(address, &mut found) != 0;
        is_known.then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

/// Makes the folder, unless it is there already, and returns its path.
pub fn prepare(driver: &Path) -> Result<PathBuf> {
    let is_new_enough = file_with(driver.as_os_str(), c"cuGetProcAddress_v2").is_some();
    ensure!(is_new_enough, "{} is older than CUDA 12.0", driver.display());
    let library = std::env::current_exe()?.with_file_name(OUR_LIBRARY);
    ensure!(library.is_file(), "{} is missing; keep it beside the command", library.display());
    make_folder(&library, driver).context("set XDG_CACHE_HOME to a folder that only you can write")
}

fn make_folder(library: &Path, driver: &Path) -> Result<PathBuf> {
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one((library, driver));
    let cache = dirs::cache_dir().context("there is no home folder")?;
    let folder = cache.join(format!("cuda-event/{name:016x}"));
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.with_context(|| format!("cannot make {}", folder.display()))?;
    let folder = folder.canonicalize()?;
    let is_special = |byte: &u8| b":;$%".contains(byte);
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(is_special),
        "{} has one of : ; $ %, which the loader or the driver would misread",
        folder.display()
    );
    check_private(&folder)?;
    // The driver's link comes first, so that our library is never found without it.
    for (name, file) in [(DRIVER_ALIAS, driver), ("libcuda.so.1", library), ("libcuda.so", library)]
    {
        let link = folder.join(name);
        match symlink(file, &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                ensure!(fs::read_link(&link)? == file, "{} was changed", link.display());
            }
            made => made.with_context(|| format!("cannot make {}", link.display()))?,
        }
    }
    Ok(folder)
}

/// Fails if another user could put a library in the folder, or put another folder in its place.
fn check_private(folder: &Path) -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    for (depth, path) in folder.ancestors().enumerate() {
        let status = path.metadata()?;
        // In a sticky folder such as /tmp, others can add names but cannot change ours. That will
        // not do for the last two folders, in which we use names that do not exist yet.
        let is_guarded = depth >= 2 && status.mode() & STICKY != 0;
        let is_private = [user, 0].contains(&status.uid())
            && (status.mode() & WRITABLE_BY_OTHERS == 0 || is_guarded);
        ensure!(is_private, "another user can write {}", path.display());
    }
    Ok(())
}
