//! Finds out why a rank does not answer: from `/proc` if it is on this host, and otherwise from the
//! *roster*, in which each rank notes its start and its exit. Only a shared folder has a roster.

use super::files;
use super::folder::file_of;
use super::job::Job;
use super::processes::{self, Entry};
use super::stored::{Absence, Cause, Process};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

/// This host's processes of the job, by rank. A rank's children inherit its variables.
pub struct Survey(BTreeMap<u32, Vec<Entry>>);

pub struct Roster {
    folder: PathBuf,
    /// When this process started, by the folder's clock. Older notes are an earlier attempt's.
    started: SystemTime,
}

impl Survey {
    /// It is empty if the ranks set their own variables, which `/proc` does not show.
    pub fn take(job: &Job) -> Self {
        let own = Entry::of(std::process::id()).and_then(|it| it.job());
        let mut ranks = BTreeMap::<u32, Vec<Entry>>::new();
        if let Some(own) = own.filter(|own| (own.rank, own.size) == (job.rank, job.size)) {
            for entry in processes::all() {
                if let Some(Job { rank, .. }) = entry.job().filter(|it| it.name == own.name) {
                    ranks.entry(rank).or_default().push(entry);
                }
            }
        }
        Self(ranks)
    }

    fn of(&self, rank: u32) -> &[Entry] {
        self.0.get(&rank).map_or(&[], Vec::as_slice)
    }

    fn ancestors(&self, rank: u32, entry: &Entry) -> impl Iterator<Item = &Entry> {
        let all = self.of(rank);
        let find = move |id| all.iter().find(|it| it.id == id);
        std::iter::successors(find(entry.parent), move |it| find(it.parent)).take(all.len())
    }

    /// Returns the rank's processes that use CUDA, and were not started by another that does.
    fn principals(&self, rank: u32) -> impl Iterator<Item = &Entry> {
        let is_helper = move |it: &Entry| self.ancestors(rank, it).any(Entry::is_watched);
        self.of(rank).iter().filter(move |it| !is_helper(it) && it.is_watched())
    }

    /// Returns the process that the launcher started. A forked one may be a dead rank's loader.
    fn root(&self, rank: u32) -> Option<&Entry> {
        let is_root = |it: &&Entry| !it.is_forked && self.ancestors(rank, it).next().is_none();
        self.of(rank).iter().filter(is_root).min_by_key(|it| it.started)
    }

    /// Whether this process was started by its rank's own, which answers for that rank.
    pub fn shows_us_as_a_helper(&self, rank: u32) -> bool {
        let own = self.of(rank).iter().find(|it| it.id == std::process::id());
        own.is_some_and(|own| self.ancestors(rank, own).any(Entry::is_watched))
    }

    /// Returns a rank that several processes claim, as when two jobs have the same variables.
    pub fn disputed_rank(&self) -> Option<u32> {
        self.0.keys().copied().find(|rank| self.principals(*rank).count() > 1)
    }

    /// Returns `None` if we cannot tell. `first` is the survey from when we started.
    pub fn absence(&self, first: &Self, job: &Job, rank: u32) -> Option<Absence> {
        let found =
            |cause, entry: &Entry| Absence { cause, process: Some(Process::here(entry.id)) };
        if let Some(ended) = first.root(rank).filter(|it| !it.is_alive()) {
            return Some(found(Cause::Ended, ended));
        }
        let (cause, entry) = match (self.principals(rank).next(), self.root(rank)) {
            (Some(principal), _) => (Cause::Silent, principal),
            (None, Some(root)) => (Cause::NotStarted, root),
            (None, None) => {
                // Each rank may have a container of its own.
                let sees_others = self.0.len().max(first.0.len()) > 1;
                let ended = Absence { cause: Cause::Ended, process: None };
                return (job.is_on_one_host && sees_others).then_some(ended);
            }
        };
        Some(found(if entry.is_stopped { Cause::Stopped } else { cause }, entry))
    }

    /// Whether an answer can be expected from the rank, if this host's processes show that.
    pub fn may_answer(&self, rank: u32) -> Option<bool> {
        (!self.0.is_empty()).then(|| self.principals(rank).any(|it| !it.is_stopped))
    }
}

impl Roster {
    pub fn join(folder: PathBuf, rank: u32) -> Result<Self> {
        files::make_folder(&folder)?;
        let mut roster = Self { folder, started: SystemTime::UNIX_EPOCH };
        roster.note(rank, Cause::Silent)?;
        let now = roster.folder.join(file_of(rank)).metadata()?.modified()?;
        let age = Entry::of(std::process::id()).map(|it| it.age()).unwrap_or_default();
        roster.started = now.checked_sub(age).unwrap_or(now);
        Ok(roster)
    }

    /// Notes what to assume if this rank does not answer.
    pub fn note(&self, rank: u32, cause: Cause) -> Result<()> {
        let absence = Absence { cause, process: Some(Process::here(std::process::id())) };
        files::write(&self.folder.join(file_of(rank)), &absence)
    }

    pub fn absence(&self, rank: u32) -> Option<Absence> {
        let path = self.folder.join(file_of(rank));
        let note = files::read(&path).ok()?;
        (path.metadata().ok()?.modified().ok()? >= self.started).then_some(note)
    }
}

/// Joins what this host's processes show of a rank with its note in the roster.
pub fn combine(seen: Option<Absence>, noted: Option<Absence>) -> Option<Absence> {
    let Some(noted) = noted else { return seen };
    match seen.as_ref().map(|seen| seen.cause) {
        _ if noted.cause == Cause::Exited => Some(noted),
        Some(Cause::Ended | Cause::NotStarted) => Some(Absence { cause: Cause::Died, ..noted }),
        Some(_) => seen,
        None => Some(noted),
    }
}
