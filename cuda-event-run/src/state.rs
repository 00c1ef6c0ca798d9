//! Where a process's streams and threads stand at one moment. Every report is worded from this.
//!
//! `--reports` stores these types, and later releases must go on reading them.

use crate::python::Stack;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The streams that have unfinished work.
    pub streams: Vec<Stream>,
    /// The threads that wait for the device, and then the other Python threads.
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub name: String,
    pub device: i32,
    /// Its oldest operation that is not known to have finished.
    pub front: Operation,
    /// How many such operations it has, leaving out events' records.
    pub length: usize,
    pub finished_communications: u64,
    /// The streams that its front waits for, as indices of the state's list.
    pub waits_for: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub kind: Kind,
    pub name: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Kernel,
    /// A kernel that exchanges data with other ranks.
    Communication,
    /// A kernel whose name the driver does not give.
    Unnamed,
    Graph,
    Wait,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub thread: ThreadName,
    pub stack: Stack,
    /// If the thread had no Python frames, those of the stream's last launch that had some.
    pub earlier_stack: Stack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadName {
    pub id: u32,
    /// `None` once the thread has ended.
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    #[serde(flatten)]
    pub name: ThreadName,
    pub stack: Stack,
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub call: String,
    pub is_polling: bool,
    /// What it waits for, in words.
    pub target: String,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// A thread has waited for this long, with no progress.
    Stall {
        seconds: f64,
        suspects: Suspects,
    },
    Fault(Fault),
    Silence {
        seconds: f64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub code: u32,
    pub suspects: Suspects,
    /// The program's call that has got the error, if one has.
    pub failed_call: Option<Operation>,
    /// What `--dump` has found, or why it has found nothing.
    pub dump: Option<Result<Dump, String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dump {
    pub path: String,
    pub running_kernels: Vec<String>,
}

/// The operations of which one is stuck, or has faulted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suspects {
    /// The first few, in the order in which they were queued. Like ones are listed once.
    pub listed: Vec<Suspect>,
    pub unlisted: usize,
    /// Why there are several.
    pub doubts: Vec<Doubt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    /// An index of the state's streams.
    pub stream: usize,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    SeveralStreams,
    SeveralThreads,
    SharedEvent,
    EarlyStart,
    NobodyLooked,
    LateFault,
}

impl Suspects {
    /// Returns the suspect, if there is just one.
    pub fn only(&self) -> Option<&Suspect> {
        self.listed.first().filter(|_| self.listed.len() == 1 && self.unlisted == 0)
    }
}
