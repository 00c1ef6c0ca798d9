//! The graph method, and graphs of the user's own.

use super::looks_empty;
use super::{KERNEL, quick};
use crate::*;
use cuda_event::benchmark_types::Warning;
use std::ffi::c_void;
use std::ptr::null_mut;
use support::{Pinned, make_current};

const BYTES: usize = 4096;

struct DeviceBuffer(sys::CUdeviceptr);

impl DeviceBuffer {
    /// The context must be current until it is dropped.
    fn new() -> Result<Self, Error> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { cuda!(cuMemAlloc(&mut address, BYTES)) }.map(|()| Self(address))
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and freeing it waits for the device.
        unsafe { sys::cuMemFree(self.0) };
    }
}

#[track_caller]
fn assert_usable(gpu: &Gpu) {
    assert!(!gpu.a.is_capturing().unwrap() && !gpu.b.is_capturing().unwrap());
    let result = quick().with_graph(true).run(&gpu.a, || gpu.kernels.spin(&gpu.a, KERNEL)).unwrap();
    assert!(result.median() >= KERNEL * 9 / 10, "{result}");
}

#[test]
fn the_closure_runs_only_while_capturing_and_the_gaps_between_launches_go() -> Outcome {
    let gpu = gpu();
    let spin = || gpu.kernels.spin(&gpu.a, Duration::ZERO);
    let graph = quick().with_graph(true).run(&gpu.a, || {
        assert!(gpu.a.is_capturing()?);
        spin()
    })?;
    assert!(graph.method() == Method::Graph && !looks_empty(&graph), "{graph}");
    assert!(!graph.to_string().contains("the graph method leaves"), "{graph}");
    let held = quick().run(&gpu.a, spin)?;
    assert!(graph.median() < held.median(), "{graph}\n{held}");
    assert!(held.to_string().contains("the graph method leaves"), "{held}");
    let long = quick().run(&gpu.a, || gpu.kernels.spin(&gpu.a, KERNEL))?;
    assert!(!long.to_string().contains("the graph method leaves"), "{long}");
    Ok(())
}

#[test]
fn forked_streams_and_copies_within_the_device_are_replayed() -> Outcome {
    let gpu = gpu();
    make_current(&gpu.ctx)?;
    let (from, to) = (DeviceBuffer::new()?, DeviceBuffer::new()?);
    let result = quick().with_graph(true).run(&gpu.a, || {
        gpu.b.wait_stream(&gpu.a)?;
        // SAFETY: the buffers have that size, and outlive the benchmark.
        unsafe {
            cuda!(cuMemsetD8Async(from.0, 1, BYTES, gpu.a.as_raw()))?;
            cuda!(cuMemcpyDtoDAsync(to.0, from.0, BYTES, gpu.a.as_raw()))?;
        }
        gpu.kernels.spin(&gpu.b, KERNEL)?;
        gpu.a.wait_stream(&gpu.b)
    })?;
    assert!(result.median() >= KERNEL * 9 / 10, "{result}");
    Ok(())
}

#[test]
fn a_graph_that_captured_nothing_is_warned_of() -> Outcome {
    let gpu = gpu();
    let result = quick().with_graph(true).run(&gpu.a, || Ok::<(), Error>(()))?;
    assert!(looks_empty(&result) && result.warnings().contains(&Warning::EmptyGraph), "{result}");
    assert!(result.to_string().contains("warning: the graph captured nothing"), "{result}");
    Ok(())
}

#[test]
fn a_closure_that_cannot_be_captured_is_told_why_and_leaves_the_stream_usable() -> Outcome {
    let gpu = gpu();
    make_current(&gpu.ctx)?;
    let graph = quick().with_graph(true);
    // SAFETY: the stream is alive.
    let synchronise = || unsafe { cuda!(cuStreamSynchronize(gpu.a.as_raw())) };
    assert_fails(graph.run(&gpu.a, synchronise), ErrorKind::Capturing, "waited for the device");
    let ignoring_errors = || synchronise().or(Ok(()));
    assert_fails(graph.run(&gpu.a, ignoring_errors), ErrorKind::Capturing, "leave graph off");
    let allocate = || DeviceBuffer::new().map(drop);
    assert_fails(graph.run(&gpu.a, allocate), ErrorKind::Capturing, "allocated");
    assert_fails(graph.run(&gpu.a, || gpu.a.mark()?.wait()), ErrorKind::Capturing, "captured");
    let mut theirs = null_mut();
    // SAFETY: the stream is alive, and the graph is the closure's once its capture has ended.
    let end_capture = || unsafe {
        cuda!(cuStreamEndCapture(gpu.a.as_raw(), &mut theirs))?;
        cuda!(cuGraphDestroy(theirs))
    };
    assert_fails(graph.run(&gpu.a, end_capture), ErrorKind::Capturing, "ended the capture");
    let legacy = gpu.ctx.default_stream();
    assert_fails(graph.run(&legacy, || Ok(())), ErrorKind::Unsupported, "create a stream");

    let failed = graph.run(&gpu.a, || -> Outcome { Err("mine".into()) });
    assert_eq!(failed.unwrap_err().to_string(), "mine");
    let panics = || graph.run(&gpu.a, || -> Outcome { panic!("on purpose") });
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());

    Graph::capture(&gpu.a, || {
        assert_fails(graph.run(&gpu.a, || Ok(())), ErrorKind::Capturing, "end the capture");
        Ok(())
    })?;
    assert_usable(&gpu);
    Ok(())
}

#[test]
fn a_graph_that_would_touch_the_host_is_refused_before_it_runs() -> Outcome {
    unsafe extern "C" fn never_called(_: *mut c_void) {
        std::process::abort();
    }
    let gpu = gpu();
    make_current(&gpu.ctx)?;
    let (device, pinned) = (DeviceBuffer::new()?, Pinned::zeroed(&gpu.ctx, BYTES / 4)?);
    let (stream, disguised) = (gpu.a.as_raw(), pinned.pointer as sys::CUdeviceptr);
    let mut pageable = vec![0u8; BYTES];
    let refused = |reason, queue_work: &mut dyn FnMut() -> Result<(), Error>| {
        assert_fails(
            quick().with_graph(true).run(&gpu.a, queue_work),
            ErrorKind::Unsupported,
            reason,
        );
    };
    // SAFETY: all the memory has that size, and outlives the benchmarks.
    unsafe {
        for host in [pageable.as_mut_ptr().cast::<c_void>(), pinned.pointer.cast()] {
            refused("host memory", &mut || cuda!(cuMemcpyHtoDAsync(device.0, host, BYTES, stream)));
            refused("host memory", &mut || cuda!(cuMemcpyDtoHAsync(host, device.0, BYTES, stream)));
        }
        refused("host memory", &mut || {
            cuda!(cuMemcpyDtoDAsync(disguised, device.0, BYTES, stream))
        });
        refused("host memory", &mut || cuda!(cuMemsetD8Async(disguised, 1, BYTES, stream)));
        refused("host function", &mut || {
            cuda!(cuLaunchHostFunc(stream, Some(never_called), null_mut()))
        });
    }
    assert_usable(&gpu);
    Ok(())
}

#[test]
fn allocations_must_be_freed_and_forks_joined() -> Outcome {
    let gpu = gpu();
    make_current(&gpu.ctx)?;
    let (graph, stream) = (quick().with_graph(true), gpu.a.as_raw());
    let scratch = |free: bool| {
        let mut address = 0;
        // SAFETY: the memory is used only between its allocation and its release.
        unsafe {
            cuda!(cuMemAllocAsync(&mut address, BYTES, stream))?;
            cuda!(cuMemsetD8Async(address, 1, BYTES, stream))?;
            if free { cuda!(cuMemFreeAsync(address, stream)) } else { Ok(()) }
        }
    };
    assert!(!looks_empty(&graph.run(&gpu.a, || scratch(true))?));
    assert_fails(graph.run(&gpu.a, || scratch(false)), ErrorKind::Unsupported, "only once");
    let unjoined = || gpu.b.wait_stream(&gpu.a).and(gpu.kernels.spin(&gpu.b, KERNEL));
    assert_fails(graph.run(&gpu.a, unjoined), ErrorKind::Capturing, "wait_stream");
    assert_usable(&gpu);
    Ok(())
}

#[test]
fn a_graph_of_the_users_own_is_timed_for_each_of_its_calls() -> Outcome {
    let gpu = gpu();
    make_current(&gpu.ctx)?;
    let calls = || (0..32).try_for_each(|_| gpu.kernels.spin(&gpu.a, KERNEL / 10));
    let graph = Graph::capture(&gpu.a, calls)?;
    let result = quick().repeats(32).run(&gpu.a, || graph.launch(&gpu.a))?;
    assert!((KERNEL / 10..KERNEL).contains(&result.median()) && result.repeats() == 32, "{result}");
    assert!(
        !looks_empty(&result) && !result.to_string().contains("the graph method leaves"),
        "{result}"
    );
    Ok(())
}

#[test]
fn a_chosen_batch_is_captured_whole_and_bad_sizes_are_refused() -> Outcome {
    let gpu = gpu();
    let mut calls = 0;
    let once = quick().cold_l2(false).check_other_streams(false);
    let result = once.with_graph(true).batch(1500).run(&gpu.a, || {
        calls += 1;
        gpu.kernels.spin(&gpu.a, Duration::ZERO)
    })?;
    assert_eq!((result.batch(), calls % 1500), (1500, 1));
    for (bad, cure) in [
        (quick().batch(0), "1 to 16384"),
        (quick().batch(u32::MAX), "1 to 16384"),
        (quick().repeats(0), "at least 1"),
        (quick().cold_l2(true).repeats(2), "between repeats"),
    ] {
        assert_fails(bad.run(&gpu.a, || Ok(())), ErrorKind::InvalidArgument, cure);
    }
    Ok(())
}
