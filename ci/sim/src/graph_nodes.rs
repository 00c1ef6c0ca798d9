//! Reading a graph's nodes.

use crate::entry::Out;
use crate::graph::{NODES_PER_GRAPH, Node, Operand, Transfer};
use crate::memory::{DEVICE, HOST};
use crate::state::Sim;
use crate::*;

/// `CUDA_MEMCPY3D` begins with two of these: the source, then the destination.
#[repr(C)]
#[derive(Default)]
struct CopySide {
    offsets: [usize; 4],
    memory_type: u32,
    host: usize,
    device: usize,
    array_and_layout: [usize; 4],
}

impl From<Operand> for CopySide {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Host(host) => Self { memory_type: HOST, host, ..Self::default() },
            Operand::Device(device) => Self { memory_type: DEVICE, device, ..Self::default() },
        }
    }
}

impl Sim {
    fn capture_only(&mut self, stream: Handle, node: Node) -> Result {
        let stream = self.stream(stream)?;
        self.add_node(stream, node)
    }

    fn node(&mut self, handle: Handle) -> Result<Node> {
        let graph = self.graphs.get(&(handle / NODES_PER_GRAPH));
        let node = graph.and_then(|graph| graph.nodes.get(handle % NODES_PER_GRAPH));
        node.cloned().ok_or_else(|| self.stale_handle())
    }
}

entry_points! {
    fn cuGraphGetNodes(sim, graph: Handle, nodes: *mut Handle, count: &mut usize) {
        let known = sim.graphs.get(&graph).ok_or(INVALID_VALUE)?.nodes.len();
        let room = if nodes.is_null() { 0 } else { *count };
        for place in 0..known.min(room) {
            // SAFETY: the driver's contract gives the list room for `count`.
            unsafe { nodes.add(place).write(graph * NODES_PER_GRAPH + place) };
        }
        *count = known;
    }
    fn cuGraphNodeGetType(sim, node: Handle, kind: Out<u32>) {
        kind.write(match sim.node(node)? {
            Node::Work(_) => 0,
            Node::Transfer(Transfer { from: Some(_), .. }) => 1,
            Node::Transfer(_) => 2,
            Node::HostFunction => 3,
            Node::Wait(_) => 6,
            Node::Record(_) => 7,
            Node::Allocate { .. } => 10,
            Node::Free => 11,
        })
    }
    fn cuGraphMemcpyNodeGetParams(sim, node: Handle, sides: Out<[CopySide; 2]>) {
        let Node::Transfer(Transfer { from: Some(from), to, .. }) = sim.node(node)? else {
            return Err(INVALID_VALUE);
        };
        sides.write([from.into(), to.into()]);
    }
    fn cuGraphMemsetNodeGetParams(sim, node: Handle, first_field: Out<usize>) {
        let Node::Transfer(Transfer { from: None, to, .. }) = sim.node(node)? else {
            return Err(INVALID_VALUE);
        };
        first_field.write(to.address());
    }
    fn cuGraphMemAllocNodeGetParams(sim, node: Handle, words: &mut [usize; 15]) {
        let Node::Allocate { address, bytes } = sim.node(node)? else { return Err(INVALID_VALUE) };
        (words[13], words[14]) = (bytes, address);
    }
    /// Only its capture is simulated. Nothing is behind the address.
    fn cuMemAllocAsync(sim, out: Out<usize>, bytes: usize, stream: Handle) {
        let address = *out.write(1 << 60 | sim.handle() << 24);
        sim.capture_only(stream, Node::Allocate { address, bytes })?;
    }
    fn cuMemFreeAsync(sim, _address: usize, stream: Handle) { sim.capture_only(stream, Node::Free)? }
    /// Only its capture is simulated.
    fn cuLaunchHostFunc(sim, stream: Handle) { sim.capture_only(stream, Node::HostFunction)? }
}
