//! The check for work that a closure leaves on another stream.

use super::looks_empty;
use super::{KERNEL, quick};
use crate::*;
use cuda_event::benchmark_types::Warning;
use std::sync::atomic::{AtomicBool, Ordering};

fn overhang(result: &Measurement) -> Option<Duration> {
    result.warnings().into_iter().find_map(|warning| match warning {
        Warning::OtherStream { overhang, .. } => Some(overhang),
        _ => None,
    })
}

#[test]
fn work_left_on_another_stream_is_refused_until_that_stream_is_joined() -> Outcome {
    let gpu = gpu();
    let side = Stream::non_blocking(&gpu.ctx)?;
    let on_both = || {
        // A slow host must not give the other stream time to finish unseen.
        std::thread::sleep(5 * KERNEL);
        gpu.kernels.spin(&side, 3 * KERNEL).and(gpu.kernels.spin(&gpu.a, KERNEL / 10))
    };
    for graph in [false, true] {
        let checked = quick().with_graph(graph);
        assert_fails(checked.run(&gpu.a, on_both), ErrorKind::Unreliable, "on another stream");
        let left = checked.strict(false).run(&gpu.a, on_both)?;
        assert!(overhang(&left).is_some_and(|overhang| overhang > 2 * KERNEL), "{left}");
        assert!(!looks_empty(&left) && left.to_string().contains("on another stream"), "{left}");

        let joined = checked.run(&gpu.a, || {
            side.wait_stream(&gpu.a)?;
            on_both()?;
            gpu.a.wait_stream(&side)
        })?;
        assert!(overhang(&joined).is_none() && joined.median() >= 3 * KERNEL, "{joined}");

        // Work from before the benchmark is not the closure's.
        gpu.kernels.spin(&side, 4 * SHORT)?;
        let honest = checked.run(&gpu.a, || gpu.kernels.spin(&gpu.a, KERNEL))?;
        assert_eq!(overhang(&honest), None, "{honest}");
    }
    Ok(())
}

/// Streams share a few hardware queues, and one that shares the timed stream's can delay it.
#[test]
fn work_on_any_of_many_streams_is_either_counted_or_warned_of() -> Outcome {
    let gpu = gpu();
    let sides = (0..20).map(|_| Stream::non_blocking(&gpu.ctx)).collect::<Result<Vec<_>, _>>()?;
    let checked = Benchmark::new().time_limit(Duration::ZERO).batch(8).strict(false);
    for (side, graph) in sides.iter().flat_map(|side| [(side, false), (side, true)]) {
        let on_both =
            || gpu.kernels.spin(side, 3 * KERNEL).and(gpu.kernels.spin(&gpu.a, KERNEL / 10));
        let result = checked.with_graph(graph).run(&gpu.a, on_both)?;
        let seen = result.median() + overhang(&result).unwrap_or_default();
        assert!(seen > 2 * KERNEL, "{result}");
    }
    Ok(())
}

#[test]
fn a_kernel_on_another_stream_is_found_however_slow_the_host_is_after_it() -> Outcome {
    let gpu = gpu();
    let side = Stream::non_blocking(&gpu.ctx)?;
    let found = quick().batch(2).run(&gpu.a, || {
        gpu.kernels.spin(&side, 3 * KERNEL)?;
        std::thread::sleep(10 * KERNEL);
        gpu.kernels.spin(&gpu.a, KERNEL / 10)
    });
    assert_fails(found, ErrorKind::Unreliable, "on another stream");
    Ok(())
}

#[test]
fn another_threads_captures_are_unharmed() -> Outcome {
    let gpu = gpu();
    let (side, is_over) = (Stream::non_blocking(&gpu.ctx)?, AtomicBool::new(false));
    let kernels = &gpu.kernels;
    let capture_again_and_again = || {
        let mut captures = 0;
        while !is_over.load(Ordering::Relaxed) {
            let (stream, mut graph) = (side.as_raw(), std::ptr::null_mut());
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
            // SAFETY: the stream is alive, and the pointer is to a local.
            unsafe { cuda!(cuStreamBeginCapture(stream, mode)) }?;
            kernels.spin(&side, KERNEL)?;
            // Most of the benchmark's calls should meet an open capture.
            std::thread::sleep(KERNEL);
            // SAFETY: as above, and nothing else uses the graph.
            unsafe {
                cuda!(cuStreamEndCapture(stream, &mut graph))
                    .and_then(|()| cuda!(cuGraphDestroy(graph)))
            }?;
            captures += 1;
        }
        Ok::<_, Error>(captures)
    };
    let (captures, results) = std::thread::scope(|scope| {
        let capturing = scope.spawn(capture_again_and_again);
        let lenient = quick().strict(false);
        let run = |graph| lenient.with_graph(graph).run(&gpu.a, || kernels.spin(&gpu.a, KERNEL));
        let results = [false, true, false].map(run);
        is_over.store(true, Ordering::Relaxed);
        (capturing.join().unwrap(), results)
    });
    assert!(captures? > 0);
    for result in results {
        let result = result?;
        assert!(result.median() > KERNEL / 2, "{result}");
    }
    Ok(())
}
