//! What ranks say of their own start and exit, for when they do not answer.

use super::files;
use super::folder::file_of;
use super::job::host;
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

    /// Whether another process on this host has joined as this rank, and is still alive.
    pub fn is_taken(folder: &Path, rank: u32) -> bool {
        let path = folder.join(file_of(rank));
        let holder = || {
            let noted =
                files::read::<Absence>(&path).ok().filter(|it| it.cause == Cause::Silent)?;
            let is_other = |it: &Process| it.host == host() && it.id != std::process::id();
            let entry = Entry::of(noted.process.filter(is_other)?.id)?;
            // A process that is younger than the note only has its writer's id.
            let age = path.metadata().ok()?.modified().ok()?.elapsed().ok()?;
            (entry.age() >= age).then_some(entry)
        };
        holder().is_some_and(|it| it.is_watched())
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
