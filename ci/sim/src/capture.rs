//! Graph capture. A graph replays its nodes in the order that they were captured, unless some are delayed.

use crate::clock_kernels::ClockKernel;
use crate::entry::Out;
use crate::graph::{Capture, Graph, NODES_PER_GRAPH, Node, UserObject};
use crate::state::Sim;
use crate::this_thread::{GLOBAL, MODE, RELAXED, is_relaxed};
use crate::work::Work;
use crate::*;
use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread;

impl Sim {
    pub fn invalidate<T>(&mut self, capture: Handle, code: Code) -> Result<T> {
        self.captures.entry(capture).and_modify(|capture| capture.invalidated = true);
        Err(code)
    }

    pub fn refuse_under_global_capture(&mut self) -> Result {
        let forbids = |capture: &Capture| match capture.mode {
            GLOBAL => true,
            RELAXED => false,
            _ => capture.thread == thread::current().id(),
        };
        let global = self.captures.iter().find(|(_, capture)| forbids(capture) && !is_relaxed());
        global
            .map(|(handle, _)| *handle)
            .map_or(Ok(()), |capture| self.invalidate(capture, CAPTURE_UNSUPPORTED))
    }

    /// A call on a whole context invalidates a capture in it, whatever the modes.
    pub fn refuse_any_capture(&mut self, context: Handle) -> Result {
        let streams = self.streams.values().filter(|stream| stream.context == context);
        let capture = streams.filter_map(|stream| stream.capture).next();
        capture.map_or(Ok(()), |capture| self.invalidate(capture, CAPTURE_UNSUPPORTED))
    }

    /// Adds a node to the capture that `stream` is in.
    pub fn add_node(&mut self, stream: Handle, node: Node) -> Result {
        let capture = self.streams[&stream].capture.ok_or(NOT_SUPPORTED)?;
        if self.captures[&capture].invalidated {
            return Err(CAPTURE_INVALIDATED);
        }
        let begun = self.captures.get_mut(&capture).unwrap();
        *begun.nodes_before(stream, stream) += 1;
        let graph = self.graphs.get_mut(&capture).unwrap();
        let parents = begun.last_nodes.insert(stream, vec![graph.nodes.len()]);
        graph.parents.push(parents.unwrap_or_default());
        graph.nodes.push(node);
        Ok(())
    }

    /// Returns the driver's status number, and the capture.
    fn capture_of(&mut self, stream: Handle) -> Result<(u32, Handle)> {
        let stream = self.stream(stream)?;
        match self.streams[&stream].capture {
            Some(capture) => Ok((1 + u32::from(self.captures[&capture].invalidated), capture)),
            None if self.is_implicitly_captured(stream) => Err(CAPTURE_IMPLICIT),
            None => Ok((0, 0)),
        }
    }

    fn graph(&mut self, handle: Handle) -> Result<Graph> {
        self.graphs.get(&handle).cloned().ok_or_else(|| self.stale_handle())
    }
}

entry_points! {
    fn cuThreadExchangeStreamCaptureMode(_sim, mode: &mut u32) { *mode = MODE.replace(*mode) }
    fn cuStreamIsCapturing(sim, stream: Handle, status: Out<u32>) { status.write(sim.capture_of(stream)?.0) }
    fn cuStreamGetCaptureInfo_v2(
        sim, stream: Handle, status: Out<u32>, id: *mut u64, graph: *mut Handle,
        last: *mut *const Handle, count: *mut usize
    ) {
        let (number, capture) = sim.capture_of(stream)?;
        let stream = sim.stream(stream)?;
        let places = sim.captures.get(&capture).and_then(|it| it.last_nodes.get(&stream));
        let nodes = places.into_iter().flatten().map(|place| capture * NODES_PER_GRAPH + place).collect();
        let nodes = sim.listed_nodes.entry(stream).insert_entry(nodes).into_mut();
        status.write(number);
        // SAFETY: the driver's contract makes each pointer null or valid.
        unsafe {
            NonNull::new(id).inspect(|id| id.write(capture as u64));
            NonNull::new(graph).inspect(|graph| graph.write(capture));
            NonNull::new(last).inspect(|last| last.write(nodes.as_ptr()));
            NonNull::new(count).inspect(|count| count.write(nodes.len()));
        }
    }
    fn cuStreamBeginCapture_v2(sim, stream: Handle, mode: u32) {
        sim.wait_for_synchronous_copy()?;
        let (stream, capture) = (sim.stream(stream)?, sim.handle());
        let (thread, follows, last_nodes) = (thread::current().id(), HashMap::new(), HashMap::new());
        let begun = Capture { mode, thread, invalidated: false, origin: stream, follows, last_nodes };
        sim.captures.insert(capture, begun);
        sim.graphs.insert(capture, Graph::default());
        sim.streams.get_mut(&stream).unwrap().capture = Some(capture);
    }
    fn cuStreamEndCapture(sim, stream: Handle, graph: Out<Handle>) {
        let capture = sim.capture_of(stream)?.1;
        sim.streams.values_mut().for_each(|stream| _ = stream.capture.take_if(|joined| *joined == capture));
        let ended = sim.captures.remove(&capture).ok_or(ILLEGAL_STATE)?;
        if ended.invalidated || !ended.is_joined() {
            sim.graphs.remove(&capture);
            return Err(if ended.invalidated { CAPTURE_INVALIDATED } else { CAPTURE_UNJOINED });
        }
        graph.write(capture);
    }
    fn cuGraphInstantiateWithFlags(sim, executable: Out<Handle>, graph: Handle, _flags: u64) {
        sim.current()?;
        let (mut copy, handle) = (sim.graph(graph)?, sim.handle());
        for (place, node) in copy.nodes.iter_mut().enumerate() {
            if let Node::Work(Work::Clock(ClockKernel::LogEntry { grid, .. })) = node {
                *grid = (handle << 12 | place) as u64;
            }
        }
        sim.graphs.insert(*executable.write(handle), copy);
    }
    fn cuGraphClone(sim, clone: Out<Handle>, graph: Handle) {
        let (copy, handle) = (sim.graph(graph)?, sim.handle());
        sim.graphs.insert(*clone.write(handle), copy);
    }
    fn cuGraphLaunch(sim, executable: Handle, stream: Handle) {
        sim.wait_for_synchronous_copy()?;
        for node in sim.graph(executable)?.next_replay() {
            match node {
                Node::Work(work) => sim.submit(stream, work.in_graph())?,
                Node::Transfer(transfer) => sim.submit(stream, sim.replay(transfer))?,
                Node::Allocate { .. } | Node::Free => {}
                Node::HostFunction => return Err(NOT_SUPPORTED),
                Node::Record(event) => sim.record(event, stream, 0, Vec::new())?,
                Node::Wait(event) => sim.stream_wait(stream, event, 0)?,
            }
        }
    }
    fn cuGraphDestroy(sim, graph: Handle) { sim.graphs.remove(&graph).ok_or_else(|| sim.stale_handle())? }
    fn cuGraphExecDestroy(sim, graph: Handle) { sim.graphs.remove(&graph).ok_or_else(|| sim.stale_handle())? }
    fn cuUserObjectCreate(sim, object: Out<Handle>, data: usize, destroy: extern "C" fn(usize)) {
        let handle = *object.write(sim.handle());
        sim.user_objects.insert(handle, Arc::new(UserObject { destroy, data }));
    }
    fn cuGraphRetainUserObject(sim, graph: Handle, object: Handle) {
        let object = sim.user_objects[&object].clone();
        sim.graphs.get_mut(&graph).ok_or(INVALID_VALUE)?.user_objects.push(object);
    }
    fn cuUserObjectRelease(sim, object: Handle) { sim.user_objects.remove(&object).ok_or_else(|| sim.stale_handle())? }
}

macro_rules! not_simulated {
    ($($name:ident)*) => {$(
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn $name() -> Code {
                NOT_SUPPORTED
            }
            list_entry_point!($name);
        };
    )*};
}

// Only a GPU leads to these calls, but a linked test program cannot start without them.
not_simulated! {
    cuGraphChildGraphNodeGetGraph
    cuGraphCreate cuGraphAddEventRecordNode cuGraphAddEventWaitNode
    cuGraphEventRecordNodeGetEvent cuGraphEventRecordNodeSetEvent
    cuGraphEventWaitNodeGetEvent cuGraphEventWaitNodeSetEvent
    cuGraphExecEventRecordNodeSetEvent cuGraphExecEventWaitNodeSetEvent
}
