//! What ranks say of their own start and exit, for when they do not answer.

use super::files;
use super::folder::file_of;
use super::job::Job;
use super::processes::Entry;
use super::stored::{Absence, Cause, Process};
use super::times::PERIOD_ON_ONE_HOST;
use anyhow::Result;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub enum Roster {
    /// Each rank keeps a note there of what to assume if it does not answer.
    Shared {
        folder: PathBuf,
        /// When this process started, by the folder's clock. Older notes are an earlier attempt's.
        started: SystemTime,
    },
    /// Nothing may stay on the host. So a rank that exits shows a note only for long enough that
    /// the others see it, and they remember.
    OnThisHost { folder: PathBuf, stale: HashSet<PathBuf>, seen: HashSet<PathBuf> },
}

impl Roster {
    pub fn shared(folder: PathBuf, rank: u32) -> Result<Self> {
        files::make_folder(&folder)?;
        note(&folder, rank, Cause::Silent)?;
        let now = folder.join(file_of(rank)).metadata()?.modified()?;
        let age = Entry::of(std::process::id()).map(|it| it.age()).unwrap_or_default();
        Ok(Self::Shared { folder, started: now.checked_sub(age).unwrap_or(now) })
    }

    pub fn on_this_host(job: &Job) -> Self {
        let folder = files::on_this_host(&format!("{}-exits", job.name));
        Self::OnThisHost { stale: shown(&folder).collect(), seen: HashSet::new(), folder }
    }

    /// Call this once in each period.
    pub fn look(&mut self) {
        if let Self::OnThisHost { folder, seen, .. } = self {
            seen.extend(shown(folder));
        }
    }

    pub fn note_exit(&self, rank: u32) -> Result<()> {
        match self {
            Self::Shared { folder, .. } => note(folder, rank, Cause::Exited),
            Self::OnThisHost { folder, .. } => {
                files::make_own_folder(folder)?;
                let note = folder.join(rank.to_string());
                files::make_folder(&note)?;
                std::thread::sleep(2 * PERIOD_ON_ONE_HOST);
                // The folder goes with its last note.
                Ok(fs::remove_dir(note).and_then(|()| fs::remove_dir(folder))?)
            }
        }
    }

    /// Adds the rank's own word to what this host's processes show of it.
    pub fn absence(&self, rank: u32, surveyed: Option<Absence>) -> Option<Absence> {
        match self {
            Self::Shared { folder, started } => {
                let path = folder.join(file_of(rank));
                let is_new =
                    || path.metadata().and_then(|it| it.modified()).is_ok_and(|it| it >= *started);
                let Some(noted) = files::read::<Absence>(&path).ok().filter(|_| is_new()) else {
                    return surveyed;
                };
                match surveyed.as_ref().map(|it| it.cause).filter(|_| noted.cause != Cause::Exited)
                {
                    Some(Cause::Ended | Cause::NotStarted) => {
                        Some(Absence { cause: Cause::Died, ..noted })
                    }
                    Some(_) => surveyed,
                    None => Some(noted),
                }
            }
            Self::OnThisHost { folder, stale, seen } => {
                let note = folder.join(rank.to_string());
                if seen.contains(&note) && !stale.contains(&note) {
                    return Some(Absence {
                        cause: Cause::Exited,
                        process: surveyed.and_then(|it| it.process),
                    });
                }
                surveyed
            }
        }
    }
}

fn note(folder: &Path, rank: u32, cause: Cause) -> Result<()> {
    let absence = Absence { cause, process: Some(Process::here(std::process::id())) };
    files::write(&folder.join(file_of(rank)), &absence)
}

fn shown(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::own_folder(folder).and_then(|_| files::list(folder).ok()).into_iter().flatten()
}
