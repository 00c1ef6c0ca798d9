//! Gives each of one thread's launches its place, and counts the visits.
//!
//! A place is the work's name, the rank and the Python stack. A program with no Python has its
//! stream and native stack in place of that. Those are too slow to read on a framework's own threads,
//! such as autograd's, so there the stream and the previous launch stand in.

use super::exchange::{Description, MAX_DESCRIBED, Note, PlaceId, Run};
use super::native;
use crate::driver::Handle;
use crate::naming::short_kernel_name;
use crate::python::{OwnStack, Stack};
use crate::queues::kernels::KnownKernels;
use crate::queues::{Queue, StreamId};
use cuda_event::internal::Watch;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet, FxHasher};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// Later streams share a number, since some programs make one for each step.
const MAX_STREAMS: usize = 16;
/// Past these, a thread forgets its stacks' hashes, and its counts of visits.
const MAX_STACKS: usize = 1 << 12;
const MAX_PLACES: usize = 1 << 20;

static HAS_SEEN_PYTHON: AtomicBool = AtomicBool::new(false);
static RANK: LazyLock<Option<u64>> = LazyLock::new(|| Watch::new(Duration::ZERO).rank());

/// Work that a delay can come before.
#[derive(Clone, Copy)]
pub enum Launch {
    Kernel(Handle),
    Graph(Handle),
    /// A copy, a fill or a host function, with whether the host may use its data.
    Other {
        name: &'static str,
        involves_host: bool,
    },
}

#[derive(Clone, Copy, Hash)]
enum Name {
    Mangled(&'static [u8]),
    Plain(&'static str),
}

#[derive(Clone)]
pub struct Place {
    pub id: PlaceId,
    name: Name,
    /// A graph's node has none if we did not see it captured.
    stream: Option<StreamId>,
    stack: Stack,
    /// Only a place that the run describes has one.
    native_stack: Vec<String>,
    previous: Option<Name>,
    /// Its number among the thread's launches, from one.
    number: u64,
}

#[derive(Clone, Copy)]
pub struct Visit {
    /// How often the thread has visited the place before.
    pub earlier: u64,
    pub is_first_since_wait: bool,
}

#[derive(Default)]
pub struct Places {
    kernels: KnownKernels,
    stack: OwnStack,
    /// By the address of a stack's frames, which the entry keeps from being reused.
    hashes: FxHashMap<usize, (Stack, u64)>,
    /// In the order in which this thread first used them.
    streams: Vec<Arc<Queue>>,
    previous: Option<Name>,
    launches: u64,
    /// Each place's number of visits, and the value of `waits` at the last.
    visits: FxHashMap<PlaceId, (u64, u64)>,
    /// How often the thread has waited for the device.
    pub waits: u64,
    native_stacks: FxHashMap<PlaceId, Vec<String>>,
    noted: FxHashSet<PlaceId>,
}

impl Places {
    /// # Safety
    ///
    /// The launch must be that of the call under way.
    pub unsafe fn of(&mut self, run: &Run, launch: Launch, queue: &Arc<Queue>) -> Place {
        let name = match launch {
            // SAFETY: the program is about to give the driver this handle.
            Launch::Kernel(kernel) => unsafe { self.kernels.get(kernel) }
                .name
                .map_or(Name::Plain("a kernel"), Name::Mangled),
            Launch::Graph(_) => Name::Plain("a graph"),
            Launch::Other { name, .. } => Name::Plain(name),
        };
        self.launches += 1;
        let stream = self.number_of(queue);
        let place = Place { stream: Some(queue.id), ..self.here(run, name, stream) };
        self.previous = Some(name);
        place
    }

    /// Returns the place of a node that we did not see captured.
    pub fn of_unknown_node(&mut self, run: &Run) -> Place {
        self.here(run, Name::Plain("a branch"), 0)
    }

    fn here(&mut self, run: &Run, name: Name, stream: usize) -> Place {
        let (stack, previous) = (self.stack.read(), self.previous);
        let is_native = stack.is_empty() && !HAS_SEEN_PYTHON.load(Relaxed);
        let origin = if is_native {
            FxBuildHasher.hash_one((stream, native::hash()))
        } else if stack.is_empty() {
            FxBuildHasher.hash_one((stream, previous))
        } else {
            HAS_SEEN_PYTHON.store(true, Relaxed);
            self.hash_of(&stack)
        };
        let id = FxBuildHasher.hash_one((name, origin, *RANK));
        let mut native_stack = Vec::new();
        if is_native && run.plan.has_at_most(MAX_DESCRIBED) && run.plan.allows(id) {
            native_stack.clone_from(self.native_stacks.entry(id).or_insert_with(native::lines));
        }
        Place { id, name, stream: None, stack, native_stack, previous, number: self.launches }
    }

    fn number_of(&mut self, queue: &Arc<Queue>) -> usize {
        let known = self.streams.iter().position(|it| Arc::ptr_eq(it, queue));
        known.unwrap_or_else(|| {
            let number = self.streams.len();
            self.streams.extend((number < MAX_STREAMS).then(|| queue.clone()));
            number
        })
    }

    fn hash_of(&mut self, stack: &Stack) -> u64 {
        if self.hashes.len() >= MAX_STACKS {
            self.hashes.clear();
        }
        let known = self.hashes.entry(stack.frames().as_ptr().addr()).or_insert_with(|| {
            let mut hasher = FxHasher::default();
            // Generated code is often in a folder whose name is new at each run.
            for frame in stack.frames() {
                (frame.path.rsplit('/').next(), frame.line, &frame.function).hash(&mut hasher);
            }
            (stack.clone(), hasher.finish())
        });
        known.1
    }

    pub fn visit(&mut self, place: &Place) -> Visit {
        if self.visits.len() >= MAX_PLACES {
            self.visits.clear();
            self.noted.clear();
        }
        let visits = self.visits.entry(place.id).or_default();
        let (earlier, waits) = std::mem::replace(visits, (visits.0 + 1, self.waits));
        Visit { earlier, is_first_since_wait: earlier == 0 || waits != self.waits }
    }

    pub fn note_delay(&mut self, run: &Run, place: &Place, is_in_graph: bool) {
        if self.noted.insert(place.id) {
            let is_described = run.plan.has_at_most(MAX_DESCRIBED);
            run.note(&Note::Delayed(place.id, is_described.then(|| place.describe(is_in_graph))));
        }
    }
}

impl Name {
    fn text(self) -> String {
        match self {
            Self::Mangled(name) => short_kernel_name(&String::from_utf8_lossy(name)),
            Self::Plain(name) => name.into(),
        }
    }
}

impl Place {
    fn describe(&self, is_in_graph: bool) -> Description {
        let mut work = self.name.text();
        work += if is_in_graph { " in a graph" } else { "" };
        let on = if is_in_graph { "captured on" } else { "on" };
        work.extend(self.stream.map(|stream| format!(", {on} {stream}")));
        work.extend(RANK.as_ref().map(|rank| format!(", in rank {rank}")));
        let mut position = match self.stream {
            Some(_) => format!("launch {} of its thread", self.number),
            None => "instantiated".into(),
        };
        position.extend(self.previous.map(|name| format!(", after {}", name.text())));
        let native_stack = self.native_stack.clone();
        Description { work, stack: self.stack.clone(), native_stack, position }
    }
}
