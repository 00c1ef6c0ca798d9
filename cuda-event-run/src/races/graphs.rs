//! Puts delays into executable graphs, where the program cannot see them.
//!
//! A capture only notes each node's place. While a graph is instantiated, or updates an executable,
//! it has one more node before each branch, which is removed straight afterwards. None of the
//! program's nodes or edges is touched, so its handles still edit the executable. Every branch gets
//! a node even if it gets no delay, since an update needs the same shape.

use super::branches::{self, Node, Start};
use super::choice;
use super::exchange::{Count, Run};
use super::kernel;
use super::places::{Place, Places};
use crate::driver::{Handle, calls};
use crate::queues::{Context, Queue, captures};
use crate::sync::lock;
use hashlink::LinkedHashMap;
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex};

/// We are not told when a failed capture's graph ends, so only this many graphs are remembered.
const MAX_CAPTURED: usize = 1 << 12;

static CAPTURED: LazyLock<Mutex<LinkedHashMap<Handle, Captured>>> = LazyLock::new(Mutex::default);
/// The executables that have our nodes. Each instantiation replaces the entry of its handle.
static EXECUTABLES: LazyLock<Mutex<FxHashMap<Handle, Executable>>> = LazyLock::new(Mutex::default);

struct Captured {
    capture: u64,
    context: &'static Context,
    places: FxHashMap<Handle, Place>,
}

#[derive(Clone, Copy)]
struct Executable {
    /// The context of our nodes, which an update cannot change.
    context: &'static Context,
    nanoseconds_per_replay: u64,
}

/// Our nodes in one of the program's graphs. Dropping this removes them.
pub struct Added {
    /// Each, with the program's node that comes after it.
    nodes: Vec<(Node, Node)>,
    delayed: Vec<Place>,
    executable: Executable,
}

/// Notes the place of the node that the stream has just captured.
///
/// # Safety
///
/// The queue must be that of the call under way.
pub unsafe fn note_captured(queue: &Queue, place: Place) -> Option<()> {
    const ACTIVE: u32 = 1;
    let (mut status, mut capture, mut graph) = (0, 0_u64, null_mut());
    let (stream, mut last, mut count) = (queue.stream.pointer(), null(), 0);
    // SAFETY: the caller vouches for the stream, and the list lasts until its next use.
    let node = unsafe {
        let id = (&raw mut capture).cast();
        calls::cuStreamGetCaptureInfo_v2(
            stream,
            &mut status,
            id,
            &mut graph,
            &mut last,
            &mut count,
        )
        .ok()?;
        (status == ACTIVE && count > 0).then(|| Handle::of(*last))?
    };
    let (mut all, graph) = (lock(&CAPTURED), Handle::of(graph));
    if all.get(&graph).is_none_or(|known| known.capture != capture) {
        all.insert(graph, Captured { capture, context: queue.context, places: Default::default() });
        if all.len() > MAX_CAPTURED {
            all.pop_front();
        }
    }
    all.get_mut(&graph)?.places.insert(node, place);
    Some(())
}

pub fn forget(graph: *mut c_void) {
    lock(&CAPTURED).remove(&Handle::of(graph));
}

pub fn nanoseconds_per_replay(executable: Handle) -> u64 {
    lock(&EXECUTABLES).get(&executable).map_or(0, |it| it.nanoseconds_per_replay)
}

/// Notes what the driver has made of a graph, with or without our nodes.
pub fn note_executable(run: &Run, places: &mut Places, executable: Handle, added: Option<&Added>) {
    let Some(added) = added else {
        lock(&EXECUTABLES).remove(&executable);
        return;
    };
    lock(&EXECUTABLES).insert(executable, added.executable);
    run.add(Count::DelayedInGraphs, added.delayed.len() as u64);
    added.delayed.iter().for_each(|place| places.note_delay(run, place, true));
}

impl Added {
    /// # Safety
    ///
    /// The graph must be that of the call under way.
    pub unsafe fn to_instantiate(
        run: &Run,
        places: &mut Places,
        graph: *mut c_void,
    ) -> Option<Self> {
        // SAFETY: the caller vouches for the graph.
        let starts = unsafe { branches::starts(graph) };
        if starts.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        // A graph that is still being captured cannot give our nodes back.
        let context = lock(&CAPTURED).get(&Handle::of(graph)).map(|it| it.context);
        let context = context.filter(|_| !captures::any_is_open());
        // SAFETY: as above.
        let add = |(context, starts)| unsafe { Self::new(run, places, graph, context, starts) };
        let added = context.zip(starts).and_then(add);
        run.add(Count::ClosedGraphs, added.is_none().into());
        added
    }

    /// # Safety
    ///
    /// The graph must be that of the call under way.
    pub unsafe fn to_update(
        run: &Run,
        places: &mut Places,
        executable: Handle,
        graph: *mut c_void,
    ) -> Option<Self> {
        let context = lock(&EXECUTABLES).get(&executable)?.context;
        // SAFETY: the caller vouches for the graph.
        unsafe { Self::new(run, places, graph, context, branches::starts(graph)?) }
    }

    unsafe fn new(
        run: &Run,
        places: &mut Places,
        graph: *mut c_void,
        context: &'static Context,
        starts: Vec<Start>,
    ) -> Option<Self> {
        let executable = Executable { context, nanoseconds_per_replay: 0 };
        let mut added = Self { nodes: Vec::new(), delayed: Vec::new(), executable };
        for Start { node, parents } in starts {
            let known = |it: &Captured| it.places.get(&Handle::of(node)).cloned();
            let place = lock(&CAPTURED).get(&Handle::of(graph)).and_then(known);
            let place = place.unwrap_or_else(|| places.of_unknown_node(run));
            let delay = choice::in_graph(&run.plan, place.id, places.visit(&place).earlier);
            // SAFETY: the caller vouches for the graph.
            unsafe {
                let ours = kernel::add_node(context, graph, &parents, delay)?;
                added.nodes.push((ours, node));
                calls::cuGraphAddDependencies(graph, &ours, &node, 1).ok()?;
            }
            added.executable.nanoseconds_per_replay += delay.mean_nanoseconds();
            added.delayed.extend((delay.replays != 0).then_some(place));
        }
        Some(added)
    }

    /// Turns one of our nodes, which an error has named, into the program's that comes after it.
    pub fn hide(&self, blamed: &mut Node) {
        *blamed = self.nodes.iter().find(|(ours, _)| ours == blamed).map_or(*blamed, |it| it.1);
    }
}

impl Drop for Added {
    fn drop(&mut self) {
        for (ours, _) in self.nodes.iter().rev() {
            // SAFETY: this is dropped inside the program's call on that graph.
            let _ = unsafe { calls::cuGraphDestroyNode(*ours) };
        }
    }
}
