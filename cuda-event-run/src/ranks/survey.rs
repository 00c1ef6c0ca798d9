//! This host's processes of a job, by rank. A rank's children inherit its variables.

use super::job::Job;
use super::processes::{self, Entry};
use super::stored::{Absence, Cause, Process};
use std::collections::{BTreeMap, HashSet};

#[derive(Default)]
pub struct Survey {
    ranks: BTreeMap<u32, Vec<Entry>>,
    /// The process that the launcher started last for each rank, even if that has since ended.
    roots: BTreeMap<u32, Entry>,
    /// The processes that are not of the job, each with the program that it ran then.
    strangers: HashSet<(u32, u64, String, u64)>,
    /// False if a process could not be read, or our own variables are not those that `/proc` shows,
    /// as when ranks set theirs themselves. Other ranks may then be missing.
    is_complete: bool,
}

impl Survey {
    /// Known processes keep their ranks. Reading the variables of one that is stuck in the kernel
    /// can block, and some programs write over theirs.
    pub fn renew(&mut self, job: &Job) {
        let own = Entry::of(std::process::id()).and_then(|it| Job::of(&it));
        let own = own.filter(|own| (own.rank, own.size) == (job.rank, job.size));
        let mut known = BTreeMap::new();
        for (rank, entries) in std::mem::take(&mut self.ranks) {
            known.extend(entries.iter().map(|it| ((it.id, it.started), rank)));
        }
        let strangers = std::mem::take(&mut self.strangers);
        self.is_complete = own.is_some();
        for entry in processes::all() {
            let program = (entry.id, entry.started, entry.name.clone(), entry.environment_address);
            let mut rank = known.get(&(entry.id, entry.started)).copied();
            if rank.is_none() && !strangers.contains(&program) {
                let Some(own) = &own else { continue };
                if entry.is_blocked && entry.id != std::process::id() {
                    self.is_complete = false;
                    continue;
                }
                rank = Job::of(&entry).filter(|it| it.name == own.name).map(|it| it.rank);
            }
            match rank {
                Some(rank) => self.ranks.entry(rank).or_default().push(entry),
                None => _ = self.strangers.insert(program),
            }
        }
        for &rank in self.ranks.keys() {
            let Some(root) = self.root(rank).cloned() else { continue };
            // A script may run a rank's programs one after another. A process that we knew before
            // is an orphan, even if the launcher has adopted it.
            let is_new = !known.contains_key(&(root.id, root.started));
            if self.roots.get(&rank).is_none_or(|last| is_new && last.parent == root.parent) {
                self.roots.insert(rank, root);
            }
        }
    }

    fn of(&self, rank: u32) -> &[Entry] {
        self.ranks.get(&rank).map_or(&[], Vec::as_slice)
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

    /// A forked process with no parent here may be a dead rank's loader.
    fn root(&self, rank: u32) -> Option<&Entry> {
        let is_root = |it: &&Entry| !it.is_forked && self.ancestors(rank, it).next().is_none();
        self.of(rank).iter().filter(is_root).min_by_key(|it| it.started)
    }

    /// Whether this process was started by its rank's own, which answers for that rank.
    pub fn shows_us_as_a_helper(&self, rank: u32) -> bool {
        let own = self.of(rank).iter().find(|it| it.id == std::process::id());
        own.is_some_and(|own| self.ancestors(rank, own).any(Entry::is_watched))
    }

    /// Whether a process that this one has started uses CUDA too.
    pub fn shows_a_helper_of_ours(&self, rank: u32) -> bool {
        let is_ours = |it: &&Entry| self.ancestors(rank, it).any(|it| it.id == std::process::id());
        self.of(rank).iter().filter(is_ours).any(Entry::is_watched)
    }

    /// Returns a rank that several processes claim, as when two jobs have the same variables.
    pub fn disputed_rank(&self) -> Option<u32> {
        self.ranks.keys().copied().find(|rank| self.principals(*rank).count() > 1)
    }

    /// Returns why the rank would give no answer, if this host's processes show that.
    pub fn absence(&self, job: &Job, rank: u32) -> Option<Absence> {
        let found =
            |cause, entry: &Entry| Absence { cause, process: Some(Process::here(entry.id)) };
        if let Some(ended) = self.roots.get(&rank).filter(|it| !it.is_alive()) {
            return Some(found(Cause::Ended, ended));
        }
        let (cause, entry) = match (self.principals(rank).next(), self.root(rank)) {
            (Some(principal), _) => (Cause::Silent, principal),
            (None, Some(root)) => (Cause::NotStarted, root),
            (None, None) => {
                // If we have seen no other rank, each may have a container of its own.
                let is_gone = job.is_on_one_host
                    && !job.is_known_by_parent
                    && self.is_complete
                    && self.roots.len() > 1;
                return is_gone.then_some(Absence { cause: Cause::Ended, process: None });
            }
        };
        Some(found(if entry.is_stopped { Cause::Stopped } else { cause }, entry))
    }

    pub fn absent_neighbours(&self, job: &Job) -> BTreeMap<u32, Absence> {
        let all = self.roots.keys().filter_map(|rank| Some((*rank, self.absence(job, *rank)?)));
        all.filter(|(_, absence)| absence.cause != Cause::Silent).collect()
    }

    /// Whether the rank may be able to answer from this host.
    pub fn may_answer(&self, rank: u32) -> bool {
        match self.of(rank) {
            [] => !self.is_complete,
            _ => self.principals(rank).any(|it| !it.is_stopped),
        }
    }
}
