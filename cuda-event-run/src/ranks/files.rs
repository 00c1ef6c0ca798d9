//! Reads and writes the files of questions and answers. No other user can read what we write, and
//! we trust nothing that we read.

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{AtFlags, CWD, StatxFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Raise this when an older release would misread a file, and go on reading the earlier formats.
const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;
const SHARED_MEMORY: &str = "/dev/shm";
const LEFTOVER_AGE: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    format: u32,
    content: T,
}

impl<T> Versioned<T> {
    pub fn new(content: T) -> Self {
        Self { format: FORMAT, content }
    }
}

/// Hosts and containers can have the same process ids.
fn unique() -> u64 {
    RandomState::new().hash_one(())
}

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Returns a path in shared memory, which is the same place whatever a process's environment.
pub fn on_this_host(name: &str) -> PathBuf {
    format!("{SHARED_MEMORY}/cuda-event-{}-{name}", user()).into()
}

/// Returns the inode of a folder that this user has made. Anybody can take a name in shared memory.
pub fn own_folder(path: &Path) -> Option<u64> {
    let status = fs::symlink_metadata(path).ok()?;
    (status.is_dir() && status.uid() == user()).then(|| status.ino())
}

/// Returns false if it was there already.
pub fn make_folder(path: &Path) -> Result<bool> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        made => made.map(|()| true).with_context(|| format!("cannot make {}", path.display())),
    }
}

pub fn make_own_folder(path: &Path) -> Result<()> {
    let is_ours = |it: fs::Metadata| {
        it.is_dir() && (it.uid() == user() || Some(it.uid()) == owner_of_new_folder_beside(path))
    };
    // Its maker may have removed it since.
    let is_usable = make_folder(path)? || fs::symlink_metadata(path).map_or(true, is_ours);
    ensure!(is_usable, "{} is a link, a file or another user's folder", path.display());
    Ok(())
}

/// A file server may give what we make another owner, as NFS does for root.
fn owner_of_new_folder_beside(path: &Path) -> Option<u32> {
    let trial = path.with_file_name(format!(".owner-{}", unique()));
    make_folder(&trial).ok()?;
    let status = fs::symlink_metadata(&trial);
    let _ = fs::remove_dir(trial);
    Some(status.ok()?.uid())
}

/// Moves a folder of ours away first, so that no late answer can get into it.
pub fn remove(folder: &Path) {
    let moved = on_this_host(&format!("removed-{}", unique()));
    if own_folder(folder).is_some() && fs::rename(folder, &moved).is_ok() {
        let _ = fs::remove_dir_all(moved);
    }
}

/// A process that is killed at the wrong moment leaves a folder in shared memory.
pub fn remove_leftovers() {
    let start = on_this_host("");
    let is_ours = |it: &&PathBuf| it.to_string_lossy().starts_with(&*start.to_string_lossy());
    let age = |it: &Path| it.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
    let all = list(SHARED_MEMORY.as_ref()).unwrap_or_default();
    all.iter().filter(is_ours).filter(|it| age(it) > Some(LEFTOVER_AGE)).for_each(|it| remove(it));
}

/// NFS would go on saying for a minute that a file is missing, unless its folder is asked about.
pub fn has_appeared(path: &Path) -> bool {
    let refresh = |it| rustix::fs::statx(CWD, it, AtFlags::STATX_FORCE_SYNC, StatxFlags::MTIME);
    let _ = path.parent().map(refresh);
    path.exists()
}

/// Leaves out hidden files, which those being written are.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

/// The file appears whole, or not at all.
pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let hidden = path.with_file_name(format!(".{name}.{}", unique()));
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&hidden)?;
        file.write_all(&serde_json::to_vec(&Versioned::new(content))?)?;
        drop(file);
        fs::rename(&hidden, path)
    };
    let written = write().inspect_err(|_| _ = fs::remove_file(&hidden));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// An empty file needs no space. One that is there already stays as it is.
pub fn write_empty(path: &Path) {
    let _ = File::options().write(true).create_new(true).mode(0o600).open(path);
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    // Opening a named pipe would otherwise block.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let status = file.metadata()?;
    ensure!(status.is_file() && status.len() <= MAX_BYTES, "it is not a report");
    let mut bytes = Vec::with_capacity(status.len() as usize + 1);
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "it is empty");
    if let Ok(Versioned { format: FORMAT, content }) = serde_json::from_slice(&bytes) {
        return Ok(content);
    }
    match serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(&bytes) {
        Ok(Versioned { format, .. }) if format > FORMAT => {
            bail!("it has format {format}, which needs a later release")
        }
        Err(error) if error.is_eof() => bail!("it is cut short"),
        _ => bail!("it is not a report"),
    }
}
