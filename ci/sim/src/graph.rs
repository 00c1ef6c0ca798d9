//! What graphs and captures hold.

use crate::Handle;
use crate::work::{Move, Work};
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::ThreadId;

/// A node's handle is its graph's, times this, plus its place there.
pub const NODES_PER_GRAPH: Handle = 1 << 24;

#[derive(Clone)]
pub enum Node {
    Work(Work),
    Record(Handle),
    Wait(Handle),
    Transfer(Transfer),
    HostFunction,
    Allocate { address: usize, bytes: usize },
    Free,
}

/// One side of a copy.
#[derive(Clone, Copy)]
pub enum Operand {
    Host(usize),
    Device(usize),
}

impl Operand {
    pub fn address(self) -> usize {
        let (Self::Host(address) | Self::Device(address)) = self;
        address
    }
}

/// One call's work.
#[derive(Clone)]
pub struct Transfer {
    /// A fill has no source.
    pub from: Option<Operand>,
    pub to: Operand,
    pub moves: Vec<Move>,
    /// The start and length of each range that must be the driver's memory.
    pub on_device: Vec<(usize, usize)>,
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The places of the nodes that each node comes straight after.
    pub parents: Vec<Vec<usize>>,
    pub user_objects: Vec<Arc<UserObject>>,
}

/// Its handle is also its graph's.
pub struct Capture {
    pub mode: u32,
    pub thread: ThreadId,
    pub invalidated: bool,
    pub origin: Handle,
    /// For each stream and event, how many of each stream's nodes it comes after.
    pub follows: HashMap<Handle, HashMap<Handle, u64>>,
    /// For each stream and event, the places of the nodes that it comes straight after.
    pub last_nodes: HashMap<Handle, Vec<usize>>,
}

impl Capture {
    pub fn follow(&mut self, follower: Handle, leader: Handle) {
        self.follows.remove(&follower);
        self.last_nodes.remove(&follower);
        self.also_follow(follower, leader);
    }

    pub fn also_follow(&mut self, follower: Handle, leader: Handle) {
        let more = self.last_nodes.get(&leader).cloned().unwrap_or_default();
        let last = self.last_nodes.entry(follower).or_default();
        last.retain(|place| !more.contains(place));
        last.extend(more);
        for (stream, count) in self.follows.get(&leader).cloned().unwrap_or_default() {
            let known = self.nodes_before(follower, stream);
            *known = count.max(*known);
        }
    }

    pub fn nodes_before(&mut self, follower: Handle, stream: Handle) -> &mut u64 {
        self.follows.entry(follower).or_default().entry(stream).or_default()
    }

    /// Whether the stream that began the capture comes after every node.
    pub fn is_joined(&self) -> bool {
        let before = |follower, stream| self.follows.get(follower).and_then(|it| it.get(stream));
        self.follows.keys().all(|stream| before(&self.origin, stream) >= before(stream, stream))
    }
}

pub struct UserObject {
    pub destroy: extern "C" fn(usize),
    pub data: usize,
}

impl Drop for UserObject {
    fn drop(&mut self) {
        (self.destroy)(self.data);
    }
}
