//! A simulated libcuda, for tests only.
//!
//! It has no thread: each call first works out what the device would have done by now. Its few
//! kernels are known by name. Its behaviour is the H100's, as far as the tests that run on both can
//! tell.

#![allow(non_snake_case)]

#[macro_use]
mod entry;
mod blocking;
mod capture;
mod clock_kernels;
mod context;
mod device;
mod event;
mod graph_nodes;
mod green;
mod ipc;
mod launch;
mod look_up;
mod memory;
mod newer;
mod nvtx;
mod start;
mod stream;
mod transfer;

use std::collections::{BTreeMap, BTreeSet, HashMap};

type Code = u32;
type Result<T = ()> = std::result::Result<T, Code>;
/// Handles are never reused, so a stale one is always noticed.
type Handle = usize;
const HANDLE_STEP: Handle = 0x100;

const INVALID_VALUE: Code = 1;
const NO_DEVICE: Code = 100;
const INVALID_CONTEXT: Code = 201;
const MAP_FAILED: Code = 205;
const INVALID_HANDLE: Code = 400;
const ILLEGAL_STATE: Code = 401;
const NOT_FOUND: Code = 500;
const NOT_READY: Code = 600;
const CONTEXT_IS_DESTROYED: Code = 709;
const LAUNCH_FAILED: Code = 719;
const NOT_SUPPORTED: Code = 801;
const CAPTURE_UNSUPPORTED: Code = 900;
const CAPTURE_INVALIDATED: Code = 901;
const CAPTURE_UNJOINED: Code = 904;
const CAPTURE_ISOLATION: Code = 905;
const CAPTURE_IMPLICIT: Code = 906;
const CAPTURED_EVENT: Code = 907;

#[derive(Default)]
struct Sim {
    last_handle: Handle,
    contexts: HashMap<Handle, context::Context>,
    primary_retains: u64,
    persisting_bytes: usize,
    /// When the current call began. All that one call queues, such as a graph, arrives at that time.
    call_began: u64,
    green_contexts: BTreeSet<Handle>,
    /// The streams from `cuGreenCtxStreamCreate`, which `cuStreamGetCtx` refuses before CUDA 13.
    made_for_green: BTreeSet<Handle>,
    streams: BTreeMap<Handle, stream::Stream>,
    events: HashMap<Handle, event::Event>,
    captures: HashMap<Handle, capture::Capture>,
    graphs: HashMap<Handle, capture::Graph>,
    user_objects: HashMap<Handle, std::sync::Arc<capture::UserObject>>,
    modules: HashMap<Handle, launch::Module>,
    memory: BTreeMap<usize, Vec<u64>>,
    /// Which of those blocks are the device's, rather than pinned on the host.
    on_device: BTreeSet<usize>,
    /// The context that each range of registered host memory belongs to.
    registered: HashMap<usize, Handle>,
    /// Contexts in which a thread is waiting to free memory. Until it can, no event is destroyed.
    freeing: BTreeSet<Handle>,
    /// The context and the end of the latest synchronous copy.
    synchronous_copy: Option<(Handle, device::Point)>,
    counts: HashMap<&'static str, u64>,
    /// Calls to let through, and the code to fail the next with.
    injection: Option<(u64, Code)>,
    /// What tests have set with `simSet`.
    settings: HashMap<String, u64>,
}

impl Sim {
    fn handle(&mut self) -> Handle {
        self.last_handle += HANDLE_STEP;
        0x1000 + self.last_handle
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn setting(&self, name: &str) -> Option<u64> {
        self.settings.get(name).copied()
    }

    /// Where a real driver might crash.
    fn stale_handle(&mut self) -> Code {
        self.count("stale handles");
        INVALID_HANDLE
    }
}
