//! Timing on the per-thread handle.

use super::*;
use cuda_event::{Benchmark, Method};
use support::WithGraph;

const KERNEL: Duration = Duration::from_micros(100);

#[test]
fn the_timer_and_the_benchmark_ignore_other_threads() -> Outcome {
    let gpu = gpu();
    let spin = || gpu.kernels.spin(&gpu.shared, KERNEL);
    // A flush's buffer and the check for other streams both wait for the whole context.
    let benchmark =
        Benchmark::new().time_limit(Duration::ZERO).cold_l2(false).check_other_streams(false);
    // The first benchmark loads a kernel, which would wait for the held stream.
    benchmark.run(&gpu.shared, spin)?;
    let hold_own = || gpu.ctx.per_thread_stream().hold(LONG).unwrap();
    elsewhere_then(hold_own, |gate| {
        for (launched, timing) in [gpu.shared.time(spin)?, gpu.shared.time_keyed(1, spin)?] {
            launched?;
            assert!(timing.wait_elapsed()? >= KERNEL);
        }
        for (graph, method) in [(false, Method::Held), (true, Method::Graph)] {
            let result = benchmark.with_graph(graph).run(&gpu.shared, spin)?;
            assert!(result.method() == method && result.median() >= KERNEL, "{result}");
        }
        assert!(!gate.has_expired());
        Ok(())
    })
}

#[test]
fn a_track_on_our_per_thread_stream_times_work_launched_through_the_handle() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("this thread", gpu.ctx.per_thread_stream())?;
    let scope = track.scope("store")?;
    gpu.kernels.store(&gpu.shared, WORK, &gpu.word, 1)?;
    scope.end()?.wait()?;
    assert_eq!(gpu.word.get(), 1);
    assert!(profiler.snapshot()?.spans()[0].duration() >= WORK);
    Ok(())
}
