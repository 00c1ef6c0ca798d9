//! The recordings of all the program's processes.

use crate::profile::THREAD_NAME;
use crate::profile::plan::{FINISHED, RECORDING};
use crate::profile::recording::{Entry, Recording, Weight};
use crate::python::Stack;
use crate::ranks::Entry as ProcessEntry;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Process {
    /// Such as `rank 3`. No two of a job are the same.
    pub name: String,
    pub recording: Recording,
    pub devices: BTreeSet<i32>,
}

impl Process {
    pub fn entries(&self) -> impl Iterator<Item = (&Entry, Stack, Weight)> {
        let Recording { entries, stacks, .. } = &self.recording;
        entries.iter().map(|(entry, weight)| (entry, stacks.stack(entry.stack), *weight))
    }
}

fn recordings(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|it| it == RECORDING)).collect()
}

/// Counts of the processes.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub launched: usize,
    /// Those that have been sampled for the whole duration.
    pub finished: usize,
}

pub fn progress(folder: &Path) -> Progress {
    let paths = recordings(folder);
    let finished = paths.iter().filter(|path| path.with_extension(FINISHED).exists()).count();
    Progress { launched: paths.len(), finished }
}

/// A sampler's thread ends with its duration, with its process, and at an `exec`.
pub fn is_being_sampled(folder: &Path) -> bool {
    let process = |path: &PathBuf| {
        ProcessEntry::of(path.file_name()?.to_str()?.split('-').next()?.parse().ok()?)
    };
    let has_sampler = |it: ProcessEntry| it.has_thread(|name| name == THREAD_NAME);
    recordings(folder).iter().filter_map(process).any(has_sampler)
}

/// Returns the processes that have samples, in the order of their ranks.
pub fn read(folder: &Path) -> Vec<Process> {
    let read = |path| serde_json::from_slice::<Recording>(&fs::read(path).ok()?).ok();
    let mut all = Vec::from_iter(recordings(folder).into_iter().filter_map(read));
    all.retain(|it| !it.entries.is_empty());
    all.sort_by_key(|it| (it.rank.is_none(), it.rank, it.process));
    let mut names = BTreeSet::new();
    let describe = |recording: Recording| {
        let process = format!("process {}", recording.process);
        let first_choice = recording.rank.map_or(process, |rank| format!("rank {rank}"));
        // A rank that has been restarted has several processes.
        let others = (2..).map(|count| format!("{first_choice}.{count}"));
        let mut choices = [first_choice.clone()].into_iter().chain(others);
        let name = choices.find(|name| names.insert(name.clone())).unwrap_or_default();
        let devices = recording.entries.iter().map(|(entry, _)| entry.device).collect();
        Process { name, recording, devices }
    };
    all.into_iter().map(describe).collect()
}
