//! What ranks say of their own start and exit, for when they do not answer.

use super::files;
use super::folder::file_of;
use super::processes::Entry;
use super::stored::{Absence, Cause, Process};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Each rank keeps a note in the shared folder of what to assume if it does not answer.
pub struct Roster {
    folder: PathBuf,
    /// When this process started, by the folder's clock. Older notes may be an earlier attempt's.
    started: SystemTime,
}

impl Roster {
    pub fn join(folder: PathBuf, rank: u32) -> Result<Self> {
        files::make_folder(&folder)?;
        note(&folder, rank, Cause::Silent)?;
        let now = folder.join(file_of(rank)).metadata()?.modified()?;
        let age = Entry::of(std::process::id()).map(|it| it.age()).unwrap_or_default();
        Ok(Self { folder, started: now.checked_sub(age).unwrap_or(now) })
    }

    pub fn note_exit(&self, rank: u32) -> Result<()> {
        note(&self.folder, rank, Cause::Exited)
    }

    /// Adds the rank's own word to what its host's processes show of it.
    pub fn absence(&self, rank: u32, surveyed: Option<Absence>) -> Option<Absence> {
        let path = self.folder.join(file_of(rank));
        let is_new =
            path.metadata().and_then(|it| it.modified()).is_ok_and(|it| it >= self.started);
        let Some(noted) = files::read::<Absence>(&path).ok().filter(|_| is_new) else {
            return surveyed;
        };
        let Some(surveyed) = surveyed else { return Some(noted) };
        Some(match (noted.cause, surveyed.cause) {
            (Cause::Exited, Cause::Ended) => noted,
            (Cause::Exited, Cause::Silent) if noted.process == surveyed.process => noted,
            // The note may be that of a program that the rank ran first.
            (Cause::Exited, _) => surveyed,
            (_, Cause::Ended | Cause::NotStarted) => Absence { cause: Cause::Died, ..noted },
            _ => surveyed,
        })
    }
}

fn note(folder: &Path, rank: u32, cause: Cause) -> Result<()> {
    let absence = Absence { cause, process: Some(Process::here(std::process::id())) };
    files::write(&folder.join(file_of(rank)), &absence)
}
