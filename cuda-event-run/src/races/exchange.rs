//! The folder through which the command and the processes of one run talk to each other.
//!
//! A failing program often crashes, so nothing waits for its exit to be written.

use crate::python::Stack;
use rustix::mm::{MapFlags, ProtFlags};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// It holds the folder's path.
pub const VARIABLE: &str = "CUDA_EVENT_RACES";
/// A run describes its places only if it is limited to this many. A test suite has millions.
pub const MAX_DESCRIBED: usize = 4;
const PLAN: &str = "plan";
const COUNTS: &str = "counts";
const NOTES: &str = "notes";

pub type PlaceId = u64;

/// Which delays a run gets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub seed: u64,
    /// Leaves out the delays of all other places.
    pub only: Option<BTreeSet<PlaceId>>,
    /// Gives the longest delay to each of a place's first visits.
    pub is_forced: bool,
}

#[derive(Clone, Copy)]
pub enum Count {
    Launches,
    Delayed,
    DelayedInGraphs,
    /// The delays' total length. For those in a graph, it has their mean at each replay.
    Nanoseconds,
    /// Delays that were chosen, but that their streams had no room for.
    LeftOut,
    /// Graphs that took no delays inside them.
    ClosedGraphs,
    /// Launches that the driver took, although it refused our kernel.
    Refusals,
}

const COUNT_KINDS: usize = Count::Refusals as usize + 1;

#[derive(Serialize, Deserialize)]
pub enum Note {
    Delayed(PlaceId, Option<Description>),
    /// A place that comes after the plan's only place, in the same stream.
    Follows(PlaceId),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Description {
    /// The work and its stream.
    pub work: String,
    pub stack: Stack,
    /// These two say which launch it is, where there is no Python stack.
    pub native_stack: Vec<String>,
    pub position: String,
}

/// What a run's processes have written.
#[derive(Default)]
pub struct Findings {
    counts: [u64; COUNT_KINDS],
    pub notes: Vec<Note>,
}

impl Plan {
    pub fn has_at_most(&self, places: usize) -> bool {
        self.only.as_ref().is_some_and(|only| only.len() <= places)
    }

    pub fn allows(&self, place: PlaceId) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(&place))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(PLAN), serde_json::to_vec(self)?)?;
        fs::write(folder.join(COUNTS), [0; size_of::<[u64; COUNT_KINDS]>()])?;
        fs::write(folder.join(NOTES), [])
    }
}

impl Findings {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let mut findings = Self::default();
        let counts = fs::read(folder.join(COUNTS))?;
        for (count, bytes) in findings.counts.iter_mut().zip(counts.chunks_exact(8)) {
            *count = bytes.try_into().map_or(0, u64::from_ne_bytes);
        }
        // A process that was killed may have left half a line.
        let notes = fs::read(folder.join(NOTES))?;
        let lines = notes.split(|byte| *byte == b'\n');
        findings.notes = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        Ok(findings)
    }

    pub fn count(&self, count: Count) -> u64 {
        self.counts[count as usize]
    }

    pub fn add_counts(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
    }
}

/// The run that this process is part of.
pub struct Run {
    pub plan: Plan,
    counts: &'static [AtomicU64; COUNT_KINDS],
    notes: PathBuf,
}

impl Run {
    /// Returns `None` unless the process runs under `find-races`.
    pub fn current() -> Option<&'static Self> {
        static RUN: LazyLock<Option<Run>> =
            LazyLock::new(|| Run::join(std::env::var_os(VARIABLE)?.as_ref()).ok());
        RUN.as_ref()
    }

    fn join(folder: &Path) -> io::Result<Self> {
        let plan = serde_json::from_slice(&fs::read(folder.join(PLAN))?)?;
        let file = File::options().read(true).write(true).open(folder.join(COUNTS))?;
        let (size, access) = (size_of::<[u64; COUNT_KINDS]>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the command made the file of that size, and the mapping is never removed.
        let counts = unsafe {
            &*rustix::mm::mmap(std::ptr::null_mut(), size, access, MapFlags::SHARED, file, 0)?
                .cast()
        };
        Ok(Self { plan, counts, notes: folder.join(NOTES) })
    }

    pub fn add(&self, count: Count, amount: u64) {
        self.counts[count as usize].fetch_add(amount, Relaxed);
    }

    /// The file is opened each time, since the program may close any descriptor.
    pub fn note(&self, note: &Note) {
        let line = serde_json::to_string(note).unwrap_or_default() + "\n";
        let file = File::options().append(true).open(&self.notes);
        // Without the note, the command says that it could not narrow the failure.
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }
}
