//! All that the driver remembers. The files of the entry points add what it does with it.

use crate::clock_kernels::Variables;
use crate::graph::{Capture, Graph, UserObject};
use crate::shared_counters::SharedCounters;
use crate::work::{Point, Queued};
use crate::{Code, HANDLE_STEP, Handle, INVALID_HANDLE};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

#[derive(Default)]
pub struct Sim {
    last_handle: Handle,
    pub contexts: HashMap<Handle, Context>,
    pub primary_retains: u64,
    pub persisting_bytes: usize,
    pub last_launch_was_flush: bool,
    /// When the current call began. All that one call queues, such as a graph, arrives at that time.
    pub call_began: u64,
    pub green_contexts: BTreeSet<Handle>,
    /// The streams from `cuGreenCtxStreamCreate`, which `cuStreamGetCtx` refuses before CUDA 13.
    pub made_for_green: BTreeSet<Handle>,
    pub streams: BTreeMap<Handle, Stream>,
    pub events: HashMap<Handle, Event>,
    pub captures: HashMap<Handle, Capture>,
    pub graphs: HashMap<Handle, Graph>,
    /// The list that `cuStreamGetCaptureInfo` last lent for each stream.
    pub listed_nodes: HashMap<Handle, Vec<Handle>>,
    pub user_objects: HashMap<Handle, Arc<UserObject>>,
    pub modules: HashMap<Handle, Module>,
    pub memory: BTreeMap<usize, Vec<u64>>,
    /// Which of those blocks are the device's, rather than pinned on the host.
    pub on_device: BTreeSet<usize>,
    /// The context that each range of registered host memory belongs to.
    pub registered: HashMap<usize, Handle>,
    /// Contexts in which a thread is waiting to free memory. Until it can, no event is destroyed.
    pub freeing: BTreeSet<Handle>,
    /// The context and the end of the latest synchronous copy.
    pub synchronous_copy: Option<(Handle, Point)>,
    pub counts: HashMap<&'static str, u64>,
    /// Calls to let through, and the code to fail the next with.
    pub injection: Option<(u64, Code)>,
    /// What tests have set with `simSet`.
    pub settings: HashMap<String, u64>,
}

impl Sim {
    pub fn handle(&mut self) -> Handle {
        self.last_handle += HANDLE_STEP;
        0x1000 + self.last_handle
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn setting(&self, name: &str) -> Option<u64> {
        self.settings.get(name).copied()
    }

    /// Counts the setting down. At zero, it sleeps as a thread does that has lost its core.
    pub fn pause_after(&mut self, countdown: &str) {
        match self.settings.remove(countdown) {
            Some(1) => std::thread::sleep(std::time::Duration::from_millis(4)),
            Some(calls) => _ = self.settings.insert(countdown.into(), calls - 1),
            None => {}
        }
    }

    /// Where a real driver might crash.
    pub fn stale_handle(&mut self) -> Code {
        self.count("stale handles");
        INVALID_HANDLE
    }
}

#[derive(Clone, Copy)]
pub struct Context {
    /// Streams and events name this, since the primary context's handle outlives a reset.
    pub id: Handle,
    pub faulted: bool,
    pub flags: u32,
    /// Only `cuCtxCreate` can choose another than the first.
    pub device: i32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Legacy,
    PerThread(ThreadId),
    Blocking,
    NonBlocking,
}

pub struct Stream {
    pub kind: Kind,
    pub context: Handle,
    pub green: Option<Handle>,
    pub queue: VecDeque<Queued>,
    pub places_taken: usize,
    pub last: Option<Point>,
    pub capture: Option<Handle>,
    pub destroyed: bool,
}

impl Stream {
    pub fn is_owned(&self) -> bool {
        matches!(self.kind, Kind::Blocking | Kind::NonBlocking) && !self.destroyed
    }
}

#[derive(Clone, Default)]
pub struct Event {
    pub context: Handle,
    pub flags: u32,
    pub record: Option<Point>,
    pub capture: Option<Handle>,
    pub shared: Option<Arc<SharedCounters>>,
}

pub type Module = Arc<Mutex<Variables>>;
