//! The delay itself: a kernel of one thread, which spins.
//!
//! Loading a kernel waits for all the work in its context, and so would never end behind a hold.
//! We therefore load ours before the context's first work or capture, and never later.

use super::choice::Delay;
use crate::driver::{self, Handle, Relaxed, calls};
use crate::queues::{Context, Queue};
use crate::sync::shielded;
use cuda_event::sys::CUresult;
use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed as Unordered};

const PTX: &str = concat!(include_str!("delay.ptx"), "\0");

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
struct NodeParameters {
    function: *mut c_void,
    grid_and_block: [c_uint; 6],
    shared_bytes: c_uint,
    arguments: *mut *mut c_void,
    extra: *mut *mut c_void,
}

/// Loads the kernel into the queue's context, unless that has been tried. Other threads wait for
/// it here, so that they queue nothing meanwhile.
///
/// # Safety
///
/// The queue must be that of the call under way.
pub unsafe fn load_once(queue: &Queue) {
    // SAFETY: the caller vouches for the queue.
    queue.context.delay_kernel.get_or_init(|| shielded(|| unsafe { load(queue) })?.ok());
}

unsafe fn load(queue: &Queue) -> Result<Handle, CUresult> {
    // A capture may be open in another context.
    let _relaxed = Relaxed::new();
    let (mut module, mut function) = (null_mut(), null_mut());
    // SAFETY: the caller vouches for the stream and its context, and both texts are C strings.
    unsafe {
        driver::in_context(queue.context.handle, || {
            calls::cuModuleLoadData(&mut module, PTX.as_ptr().cast())?;
            calls::cuModuleGetFunction(&mut function, module, c"cuda_event_delay".as_ptr())
        })?;
        // The driver finishes loading at the first launch.
        launch(Handle::of(function), queue, Delay::NONE)?;
        calls::cuStreamSynchronize(queue.stream.pointer())?;
    }
    Ok(Handle::of(function))
}

/// # Safety
///
/// The queue must be that of the call under way, and the kernel that of its context.
pub unsafe fn launch(kernel: Handle, queue: &Queue, delay: Delay) -> Result<(), CUresult> {
    let (kernel, stream) = (kernel.pointer(), queue.stream.pointer());
    // SAFETY: the caller vouches for the handles, and those are the kernel's arguments.
    with_arguments(delay, 0, |arguments| unsafe {
        driver::in_context(queue.owner, || {
            calls::cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, null_mut())
        })
    })
}

/// # Safety
///
/// The graph must be that of the call under way, and `parents` must be nodes of it.
pub unsafe fn add_node(
    context: &Context,
    graph: *mut c_void,
    parents: &[*mut c_void],
    delay: Delay,
) -> Option<*mut c_void> {
    /// Each node counts its replays in one of the kernel's counters. Streams use the first.
    static NODES: AtomicU16 = AtomicU16::new(1);
    let kernel = (*context.delay_kernel.get()?).filter(|_| !context.has_ended())?;
    with_arguments(delay, NODES.fetch_add(1, Unordered).into(), |arguments| {
        let parameters = NodeParameters {
            function: kernel.pointer(),
            grid_and_block: [1; 6],
            shared_bytes: 0,
            arguments,
            extra: null_mut(),
        };
        let (mut node, parameters) = (null_mut(), (&raw const parameters).cast());
        let first = if parents.is_empty() { std::ptr::null() } else { parents.as_ptr() };
        // SAFETY: the caller vouches for the graph, whose own work needs that context too.
        unsafe {
            let add =
                || calls::cuGraphAddKernelNode(&mut node, graph, first, parents.len(), parameters);
            driver::in_context(context.handle, add).ok()?;
        }
        Some(node)
    })
}

fn with_arguments<T>(
    mut delay: Delay,
    mut counter: u32,
    call: impl FnOnce(*mut *mut c_void) -> T,
) -> T {
    let (length, replays) = (&raw mut delay.nanoseconds, &raw mut delay.replays);
    call([length.cast(), replays.cast(), (&raw mut counter).cast()].as_mut_ptr())
}
