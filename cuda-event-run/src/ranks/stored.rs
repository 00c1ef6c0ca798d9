//! What the files hold. Later releases must go on reading these types, and those in `state`.

use super::files;
use super::job::{Job, MAX_SIZE, host};
use crate::state::{State, Suspects, Trouble};
use anyhow::{Result, ensure};
use cuda_event::internal::Watch;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// Wording takes more than linear time in these, and a file could give any number.
const MAX_STREAMS: usize = 256;
const MAX_AWAITED: usize = 16;

/// Where one process stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub job: String,
    pub size: u32,
    pub rank: u32,
    pub process: Process,
    /// For how long no operation has been queued and none has finished, or a wait has stalled.
    pub still_seconds: f64,
    /// The shorter of `--stall` and `--silence`.
    pub limit_seconds: f64,
    pub state: State,
    /// The operations that its threads wait for, or else all that are under way.
    pub suspects: Suspects,
    /// What it would have reported by itself.
    pub trouble: Option<Trouble>,
    /// Whether its main thread is in a call that waits for other ranks on the host.
    pub waits_for_peers: bool,
    /// The ranks on its host that cannot answer.
    pub neighbours: BTreeMap<u32, Absence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub id: u32,
}

/// What is known of a rank that has not answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Absence {
    pub cause: Cause,
    pub process: Option<Process>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Stopped,
    /// It left no word that it was exiting, as it would have.
    Died,
    /// Its process is gone, and we cannot tell how.
    Ended,
    Silent,
    NotStarted,
    Exited,
    /// It has written nothing to the shared folder since the judge's process started.
    Unseen,
    /// It may be on another host, and no folder is shared.
    OutOfReach,
    /// Nobody waited for its answer, or that cannot be read.
    Unknown,
}

/// What the rank that gave a verdict knew beside the answers.
#[derive(Debug, Serialize, Deserialize)]
pub struct Closing {
    pub time: String,
    pub absences: BTreeMap<u32, Absence>,
}

impl Closing {
    pub fn now(absences: BTreeMap<u32, Absence>) -> Self {
        Self { time: Watch::time_of_day().to_string(), absences }
    }
}

impl Process {
    pub fn here(id: u32) -> Self {
        Self { host: host(), id }
    }
}

impl Answer {
    pub fn new(job: &Job, state: State, suspects: Suspects) -> Self {
        Self {
            job: job.name.clone(),
            size: job.size,
            rank: job.rank,
            process: Process::here(std::process::id()),
            still_seconds: 0.0,
            limit_seconds: 0.0,
            state,
            suspects,
            trouble: None,
            waits_for_peers: false,
            neighbours: BTreeMap::new(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut answer: Self = files::read(path)?;
        ensure!(answer.rank < answer.size && answer.size <= MAX_SIZE, "its rank is out of range");
        answer.state.streams.truncate(MAX_STREAMS);
        answer.state.streams.iter_mut().for_each(|it| it.waits_for.truncate(MAX_AWAITED));
        Ok(answer)
    }
}
