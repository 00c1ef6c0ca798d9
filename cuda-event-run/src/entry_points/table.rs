//! The wrapped entry points. Those whose names end in `_ptsz` or `_ptds` take the null stream to
//! mean the calling thread's own.

use super::macros::Wrapped;
use crate::call::{Call, wrap};
use crate::driver::{Real, is_pageable};
use crate::notes::{events, launches};
use crate::target::{StreamId, Target};
use crate::waits::hand_over::hand_over;
use cuda_event::sys::{
    CUcontext, CUdevice, CUdeviceptr, CUevent, CUevent_flags, CUresult, CUstream,
};
use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;

type Pointer = *mut c_void;
type Address = CUdeviceptr;

/// An upload of up to this many bytes can return before the stream's earlier work has finished.
const MAX_ASYNCHRONOUS_UPLOAD: usize = 64 << 10;

/// The start of a `CUlaunchConfig`.
#[repr(C)]
struct LaunchConfig {
    sizes: [c_uint; 7],
    stream: CUstream,
}

fn nothing(_: &mut Call, _: CUresult) {}

fn on_success(hook: impl FnOnce(&mut Call)) -> impl FnOnce(&mut Call, CUresult) {
    |call, result| {
        if result == CUresult::CUDA_SUCCESS {
            hook(call);
        }
    }
}

wrappers! {
    // Waits.
    exported [cuStreamSynchronize cuStreamSynchronize_ptsz] (stream: CUstream),
        |call| call.waits_for_stream(stream), nothing;
    exported [cuEventSynchronize] (event: CUevent),
        |call| call.waits_for_event(event), |call, result| call.asked_about(event, result);
    exported [cuCtxSynchronize] (),
        |call| call.waits_for_context(null_mut()), nothing;
    unlisted [cuCtxSynchronize_v2] (context: CUcontext),
        |call| call.waits_for_context(context), nothing;

    // Copies that can be waits.
    exported [cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds] (to: Pointer, from: Address, bytes: usize),
        |call| call.copies(null_mut(), bytes > 0), nothing;
    exported [cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds] (to: Address, from: Pointer, bytes: usize),
        |call| call.copies(null_mut(), bytes > MAX_ASYNCHRONOUS_UPLOAD), nothing;
    exported [cuMemcpy cuMemcpy_ptds] (to: Address, from: Address, bytes: usize),
        |call| call.copies(null_mut(), bytes > 0 && is_pageable(to)), nothing;
    exported [cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz]
        (to: Pointer, from: Address, bytes: usize, stream: CUstream),
        |call| call.copies(stream, bytes > 0 && is_pageable(to as Address)), nothing;
    exported [cuMemcpyAsync cuMemcpyAsync_ptsz]
        (to: Address, from: Address, bytes: usize, stream: CUstream),
        |call| call.copies(stream, bytes > 0 && is_pageable(to)), nothing;

    // Launches.
    exported [cuLaunchKernel cuLaunchKernel_ptsz] (
        kernel: Pointer, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: CUstream, parameters: Pointer, extra: Pointer
    ),
        |call| call.changes_stream(stream), on_success(|call| call.launched_kernel(kernel));
    exported [cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz] (
        kernel: Pointer, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: CUstream, parameters: Pointer
    ),
        |call| call.changes_stream(stream), on_success(|call| call.launched_kernel(kernel));
    exported [cuLaunchKernelEx cuLaunchKernelEx_ptsz]
        (config: *const LaunchConfig, kernel: Pointer, parameters: Pointer, extra: Pointer),
        |call| _ = config.as_ref().inspect(|config| call.changes_stream(config.stream)),
        on_success(|call| call.launched_kernel(kernel));
    exported [cuGraphLaunch cuGraphLaunch_ptsz] (graph: Pointer, stream: CUstream),
        |call| call.changes_stream(stream), on_success(|call| call.launched_graph(graph));

    // Other work, which a wait on another thread must not follow.
    exported [cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz]
        (to: Address, from: Pointer, bytes: usize, stream: CUstream),
        |call| call.changes_stream(stream), nothing;
    exported [cuMemcpyDtoDAsync_v2 cuMemcpyDtoDAsync_v2_ptsz]
        (to: Address, from: Address, bytes: usize, stream: CUstream),
        |call| call.changes_stream(stream), nothing;
    exported [cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz]
        (copy: Pointer, stream: CUstream),
        |call| call.changes_stream(stream), nothing;
    exported [cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz]
        (copy: Pointer, stream: CUstream),
        |call| call.changes_stream(stream), nothing;
    exported [cuMemsetD8Async cuMemsetD8Async_ptsz]
        (to: Address, value: u8, count: usize, stream: CUstream),
        |call| call.changes_stream(stream), nothing;
    exported [cuMemsetD32Async cuMemsetD32Async_ptsz]
        (to: Address, value: c_uint, count: usize, stream: CUstream),
        |call| call.changes_stream(stream), nothing;
    exported [cuStreamWaitEvent cuStreamWaitEvent_ptsz]
        (stream: CUstream, event: CUevent, flags: c_uint),
        |call| call.changes_stream(stream), nothing;
    exported [cuLaunchHostFunc cuLaunchHostFunc_ptsz]
        (stream: CUstream, function: Pointer, data: Pointer),
        |call| call.changes_stream(stream), nothing;
    unlisted [cuLaunchHostFunc_v2 cuLaunchHostFunc_v2_ptsz]
        (stream: CUstream, function: Pointer, data: Pointer, mode: c_uint),
        |call| call.changes_stream(stream), nothing;
    exported [cuStreamWaitValue32_v2 cuStreamWaitValue32_v2_ptsz]
        (stream: CUstream, address: Address, value: u32, flags: c_uint),
        |call| call.changes_stream(stream), nothing;
    exported [cuStreamWaitValue64_v2 cuStreamWaitValue64_v2_ptsz]
        (stream: CUstream, address: Address, value: u64, flags: c_uint),
        |call| call.changes_stream(stream), nothing;

    // Captures.
    exported [cuStreamBeginCapture cuStreamBeginCapture_ptsz] (stream: CUstream),
        |call| call.begins_capture(stream), nothing;
    exported [cuStreamBeginCapture_v2 cuStreamBeginCapture_v2_ptsz]
        (stream: CUstream, mode: c_uint),
        |call| call.begins_capture(stream), nothing;
    exported [cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz]
        (stream: CUstream, graph: Pointer, nodes: Pointer, edges: Pointer, count: usize, mode: c_uint),
        |call| call.begins_capture(stream), nothing;
    unlisted [cuStreamBeginRecaptureToGraph cuStreamBeginRecaptureToGraph_ptsz]
        (stream: CUstream, mode: c_uint, graph: Pointer, callback: Pointer, data: Pointer),
        |call| call.begins_capture(stream), nothing;
    unlisted [cuStreamBeginCaptureToCig cuStreamBeginCaptureToCig_ptsz]
        (stream: CUstream, parameters: Pointer),
        |call| call.begins_capture(stream), nothing;

    // Events.
    exported [cuEventCreate] (event: *mut CUevent, flags: c_uint),
        |call| call.may_block_on(Target::current_context()),
        on_success(|_| {
            let has_wait_flag = flags & CUevent_flags::CU_EVENT_BLOCKING_SYNC.0 != 0;
            events::note_created(event.read().addr(), has_wait_flag);
        });
    exported [cuEventRecord cuEventRecord_ptsz] (event: CUevent, stream: CUstream),
        |call| { call.changes_event(event); call.changes_stream(stream) },
        on_success(|call| call.recorded(event));
    exported [cuEventRecordWithFlags cuEventRecordWithFlags_ptsz]
        (event: CUevent, stream: CUstream, flags: c_uint),
        |call| { call.changes_event(event); call.changes_stream(stream) },
        on_success(|call| call.recorded(event));
    unlisted [cuCtxRecordEvent cuGreenCtxRecordEvent] (context: Pointer, event: CUevent),
        |call| call.changes_event(event), on_success(|call| call.recorded(event));
    exported [cuEventQuery] (event: CUevent),
        |_| {}, |call, result| call.asked_about(event, result);
    exported [cuEventDestroy cuEventDestroy_v2] (event: CUevent),
        |call| { call.changes_event(event); events::note_destroyed(event.addr()) }, nothing;

    // Frees, which wait for the whole device, and the ends of what we take notes on.
    exported [cuMemFree_v2] (address: Address),
        |call| call.may_block_on(Target::current_context()), nothing;
    exported [cuMemFreeHost] (pointer: Pointer),
        |call| call.may_block_on(Target::current_context()), nothing;
    exported [cuLibraryGetKernel] (kernel: *mut Pointer, library: Pointer, name: Pointer),
        |_| {}, on_success(|_| launches::note_library_kernel(kernel.read().addr()));
    exported [cuModuleUnload cuLibraryUnload] (code: Pointer),
        |call| call.may_block_on(Target::current_context()), |_, _| launches::forget_names();
    exported [cuStreamDestroy cuStreamDestroy_v2] (stream: CUstream),
        |call| { call.changes_stream(stream); launches::forget_stream(StreamId::of(stream)) },
        nothing;
    exported [cuCtxDestroy cuCtxDestroy_v2 cuCtxDetach] (context: CUcontext),
        |call| call.ends_context(context), nothing;
    unlisted [cuGreenCtxDestroy] (context: Pointer),
        |_| hand_over(|_| true), nothing;
    exported [cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2
        cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2] (device: CUdevice),
        |call| call.may_end_primary_context(device), nothing;
}
