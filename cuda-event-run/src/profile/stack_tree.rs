//! Many stacks, which keep each frame once and share their outer parts.

use crate::python::{Frame, Stack};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A stack's innermost node, or `None` for an empty stack.
pub type StackId = Option<u32>;

#[derive(Default, Serialize, Deserialize)]
pub struct StackTree {
    frames: Vec<Frame>,
    /// Each has its caller, and an index of `frames`.
    nodes: Vec<(StackId, u32)>,
    #[serde(skip)]
    frame_indices: FxHashMap<Frame, u32>,
    #[serde(skip)]
    node_indices: FxHashMap<(StackId, u32), u32>,
}

impl StackTree {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The frames are innermost first, here and in `find`.
    pub fn add(&mut self, frames: &[Frame]) -> StackId {
        frames.iter().rev().fold(None, |caller, frame| {
            let index = *self.frame_indices.entry(frame.clone()).or_insert_with(|| {
                self.frames.push(frame.clone());
                self.frames.len() as u32 - 1
            });
            Some(*self.node_indices.entry((caller, index)).or_insert_with(|| {
                self.nodes.push((caller, index));
                self.nodes.len() as u32 - 1
            }))
        })
    }

    pub fn find(&self, frames: &[Frame]) -> Option<StackId> {
        frames.iter().rev().try_fold(None, |caller, frame| {
            let node = (caller, *self.frame_indices.get(frame)?);
            Some(Some(*self.node_indices.get(&node)?))
        })
    }

    pub fn stack(&self, id: StackId) -> Stack {
        let node = |id: StackId| self.nodes.get(id? as usize);
        let nodes = std::iter::successors(node(id), |(caller, _)| node(*caller));
        Stack::from(Vec::from_iter(nodes.map(|(_, index)| self.frames[*index as usize].clone())))
    }
}
