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
mod dump;
mod dump_request;
mod event;
mod graph;
mod graph_edges;
mod graph_nodes;
mod green;
mod ipc;
mod launch;
mod look_up;
mod memory;
mod newer;
mod nvtx;
mod shared_counters;
mod start;
mod state;
mod stream;
mod this_thread;
mod transfer;
mod work;

type Code = u32;
type Result<T = ()> = std::result::Result<T, Code>;
/// Handles are never reused, so a stale one is always noticed.
type Handle = usize;
const HANDLE_STEP: Handle = 0x100;
/// A green context's `CUcontext` is its own handle plus this.
const CONVERTED: Handle = 1;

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

/// Returns the green context that a `CUcontext` was converted from, if any.
fn green_of(context: Handle) -> Option<Handle> {
    (context % HANDLE_STEP == CONVERTED).then(|| context - CONVERTED)
}
