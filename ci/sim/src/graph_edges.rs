//! A graph's shape: reading and changing it, updating an executable, and the order of a replay.

use crate::entry::Out;
use crate::graph::{Graph, NODES_PER_GRAPH, Node};
use crate::state::Sim;
use crate::work::Work;
use crate::*;
use std::ffi::c_void;
use std::mem::discriminant;
use std::sync::atomic::Ordering::Relaxed;

const UPDATE_FAILURE: Code = 910;
const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;

/// The start of `CUDA_KERNEL_NODE_PARAMS`.
#[repr(C)]
struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    parameters: *const *const c_void,
}

#[repr(C)]
struct UpdateResult {
    reason: u32,
    node: Handle,
    from_node: Handle,
}

impl Graph {
    /// Returns the nodes in the order in which this replay runs them, one at a time. A node comes
    /// after all those that have less delay ahead of them.
    pub fn next_replay(mut self) -> Vec<Node> {
        let mut lengths = vec![0; self.nodes.len()];
        for (node, length) in self.nodes.iter_mut().zip(&mut lengths) {
            if let Node::Work(Work::Delay { time, replays, runs }) = node {
                *time *= *replays >> (runs.fetch_add(1, Relaxed) % 64) & 1;
                *length = *time;
            }
        }
        // An added node can be the parent of an earlier one, so this repeats until nothing changes.
        let mut ranks: Vec<(u64, usize)> = lengths.iter().copied().zip(0..).collect();
        loop {
            let before = ranks.clone();
            for (place, parents) in self.parents.iter().enumerate() {
                let after =
                    parents.iter().map(|it| (ranks[*it].0 + lengths[place], ranks[*it].1 + 1));
                ranks[place] = after.fold(ranks[place], Ord::max);
            }
            if ranks == before {
                break;
            }
        }
        let mut ranked: Vec<_> = ranks.into_iter().zip(self.nodes).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, node)| node).collect()
    }
}

impl Sim {
    /// Returns a node's graph, and its place there.
    fn locate(&mut self, node: Handle) -> Result<(&mut Graph, usize)> {
        let (graph, place) = (node / NODES_PER_GRAPH, node % NODES_PER_GRAPH);
        if self.graphs.get(&graph).is_none_or(|graph| place >= graph.nodes.len()) {
            return Err(self.stale_handle());
        }
        Ok((self.graphs.get_mut(&graph).unwrap(), place))
    }

    fn kernel_node(&mut self, node: &KernelNode) -> Result<Node> {
        let threads = node.grid[0] as usize * node.block[0] as usize;
        self.kernel_work(node.function, threads, node.parameters).map(Node::Work)
    }
}

entry_points! {
    fn cuGraphNodeGetDependencies(sim, node: Handle, list: *mut Handle, count: &mut usize) {
        let (graph, place) = sim.locate(node)?;
        let room = if list.is_null() { 0 } else { *count };
        for (index, parent) in graph.parents[place].iter().enumerate().take(room) {
            // SAFETY: the driver's contract gives the list room for `count`.
            unsafe { list.add(index).write(node - place + parent) };
        }
        *count = graph.parents[place].len();
    }
    fn cuGraphAddKernelNode(
        sim, made: Out<Handle>, handle: Handle, parents: *const Handle, count: usize, kernel: &KernelNode
    ) {
        let node = sim.kernel_node(kernel)?;
        let graph = sim.graphs.get_mut(&handle).ok_or(INVALID_VALUE)?;
        made.write(handle * NODES_PER_GRAPH + graph.nodes.len());
        graph.nodes.push(node);
        // SAFETY: the driver's contract gives the list `count` items.
        graph.parents.push((0..count).map(|at| unsafe { *parents.add(at) } % NODES_PER_GRAPH).collect());
    }
    /// It adds one edge.
    fn cuGraphAddDependencies(sim, _graph: Handle, from: &Handle, to: &Handle, _count: usize) {
        let (graph, place) = sim.locate(*to)?;
        graph.parents[place].push(from % NODES_PER_GRAPH);
    }
    /// It removes only the last node, since a handle holds its node's place.
    fn cuGraphDestroyNode(sim, node: Handle) {
        let (graph, place) = sim.locate(node)?;
        if graph.nodes.iter().any(|it| matches!(it, Node::Allocate { .. } | Node::Free)) {
            return Err(INVALID_VALUE);
        }
        graph.parents.pop_if(|_| place + 1 == graph.nodes.len()).ok_or(NOT_SUPPORTED)?;
        graph.nodes.pop();
        graph.parents.iter_mut().for_each(|parents| parents.retain(|it| *it != place));
    }
    fn cuGraphExecKernelNodeSetParams(sim, executable: Handle, node: Handle, kernel: &KernelNode) {
        let (place, new) = (sim.locate(node)?.1, sim.kernel_node(kernel)?);
        sim.graphs.get_mut(&executable).ok_or(INVALID_VALUE)?.nodes[place] = new;
    }
    /// Nodes are paired by their places.
    fn cuGraphExecUpdate_v2(sim, executable: Handle, graph: Handle, result: Out<UpdateResult>) {
        let (old, new) = sim.graphs.get(&executable).zip(sim.graphs.get(&graph)).ok_or(INVALID_VALUE)?;
        let mut pairs = old.nodes.iter().zip(&new.nodes);
        let (reason, node) = match pairs.position(|(old, new)| discriminant(old) != discriminant(new)) {
            _ if old.parents != new.parents => (TOPOLOGY_CHANGED, 0),
            Some(place) => (NODE_TYPE_CHANGED, graph * NODES_PER_GRAPH + place),
            None => (0, 0),
        };
        result.write(UpdateResult { reason, node, from_node: 0 });
        if reason != 0 {
            return Err(UPDATE_FAILURE);
        }
        sim.graphs.insert(executable, new.clone());
    }
}
