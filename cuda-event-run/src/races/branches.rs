//! Finds the nodes at which a graph's branches start.
//!
//! Of any two nodes that nothing orders, a delay at one such start makes either of them the later.
//! The starts follow from the graph's shape alone, so two graphs of which one can update the other
//! have the same.

use crate::driver::calls;
use cuda_event::sys::{CUgraphNodeType, CUresult};
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::ptr::null_mut;

pub type Node = *mut c_void;

pub struct Start {
    pub node: Node,
    pub parents: Vec<Node>,
}

/// No node can be removed from a graph that has memory nodes, and an inner graph may have some.
const PLAIN_TYPES: [CUgraphNodeType; 8] = [
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL,
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMCPY,
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMSET,
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_HOST,
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_EMPTY,
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_WAIT_EVENT,
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_EVENT_RECORD,
    CUgraphNodeType::CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
];

/// Returns `None` if the graph has branches, but could not give back the nodes that we add.
///
/// # Safety
///
/// The graph must be that of the call under way.
pub unsafe fn starts(graph: *mut c_void) -> Option<Vec<Start>> {
    // SAFETY: the caller vouches for the graph, and the list has room for `count`.
    let nodes = listed(|nodes, count| unsafe { calls::cuGraphGetNodes(graph, nodes, count) })?;
    // SAFETY: the nodes are the graph's.
    let start = |&node: &Node| Some(Start { node, parents: unsafe { parents_of(node) }? });
    let mut starts = nodes.iter().map(start).collect::<Option<Vec<_>>>()?;
    // Null stands for the parent of the roots.
    let parents_or_null = |it: &Start| match &it.parents[..] {
        [] => vec![null_mut()],
        parents => parents.to_vec(),
    };
    let mut children = FxHashMap::<Node, usize>::default();
    starts.iter().flat_map(parents_or_null).for_each(|it| *children.entry(it).or_default() += 1);
    starts.retain(|it| parents_or_null(it).iter().any(|parent| children[parent] > 1));

    let is_plain = |&node: &Node| {
        let mut kind = 0;
        // SAFETY: the node is the graph's, and the pointer is to a local.
        unsafe { calls::cuGraphNodeGetType(node, &mut kind) }.is_ok()
            && PLAIN_TYPES.contains(&CUgraphNodeType(kind))
    };
    (starts.is_empty() || nodes.iter().all(is_plain)).then_some(starts)
}

unsafe fn parents_of(node: Node) -> Option<Vec<Node>> {
    // SAFETY: the caller vouches for the node, and both lists have room for `count`.
    listed(|parents, count| unsafe {
        // The older call refuses an edge that lets a kernel start early.
        let mut edges = vec![0_u64; *count];
        let edges = if parents.is_null() { null_mut() } else { edges.as_mut_ptr().cast() };
        match calls::cuGraphNodeGetDependencies_v2(node, parents, edges, count) {
            Err(CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER) => {
                calls::cuGraphNodeGetDependencies(node, parents, count)
            }
            outcome => outcome,
        }
    })
}

/// Asks for a list's length, and then for the list.
fn listed(ask: impl Fn(*mut Node, &mut usize) -> Result<(), CUresult>) -> Option<Vec<Node>> {
    let mut count = 0;
    ask(null_mut(), &mut count).ok()?;
    let mut nodes = vec![null_mut(); count];
    if count > 0 {
        ask(nodes.as_mut_ptr(), &mut count).ok()?;
    }
    Some(nodes)
}
