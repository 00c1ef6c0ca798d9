//! What the benchmark replays, and when.

use super::once;
use crate::*;
use cuda_event::benchmark_types::Warning;
use std::cell::Cell;
use std::time::Duration;
use support::WithGraph;
use support::{Kernels, cuda};

#[test]
fn a_graph_is_captured_again_after_progress_has_run() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, launches_before) = (Kernels::load(stream.context())?, Cell::new(None));
    // Samples this long reach the first report before the noise can be judged.
    let spin = || match launches_before.get() {
        None => Ok(kernels.spin(&stream, Duration::from_millis(300))?),
        Some(_) => Outcome::Err("the buffer is gone".into()),
    };
    let free = |_: &Measurement| launches_before.set(Some(sim.count("cuGraphLaunch")));
    let outcome = Benchmark::new().with_graph(true).run_with_progress(&stream, spin, free);
    assert_eq!(launches_before.get(), Some(sim.count("cuGraphLaunch")));
    assert_eq!(outcome.unwrap_err().to_string(), "the buffer is gone");
    Ok(())
}

#[test]
fn a_graph_is_gone_before_any_closure_runs_again() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, graphs) = (Kernels::load(stream.context())?, sim.count("graphs"));
    let spin = || {
        assert!(sim.count("graphs") <= graphs + 2, "only this one, and the one with no calls");
        kernels.spin(&stream, Duration::ZERO)
    };
    let checked = once().with_graph(true);
    checked.run(&stream, spin)?;
    checked.compare(&stream, &mut [&mut { spin }, &mut { spin }])?;
    Ok(())
}

#[test]
fn an_allocation_in_a_graph_vouches_only_for_its_own_addresses() -> Outcome {
    const BYTES: usize = 4096;
    let _sim = sim();
    let (stream, mut freed) = (Stream::new(&Context::primary(0)?)?, 0);
    // SAFETY: the pointer is to a local, and no work uses the buffer.
    support::inside(stream.context(), || unsafe {
        cuda!(cuMemAlloc(&mut freed, 1 << 26)).and_then(|()| cuda!(cuMemFree(freed)))
    })?;
    let set = |choose: &dyn Fn(sys::CUdeviceptr) -> sys::CUdeviceptr| {
        // SAFETY: a simulated memset touches only memory that is allocated.
        once().with_graph(true).run(&stream, || unsafe {
            let mut scratch = 0;
            cuda!(cuMemAllocAsync(&mut scratch, BYTES, stream.as_raw()))?;
            cuda!(cuMemsetD8Async(choose(scratch), 0, 1, stream.as_raw()))?;
            cuda!(cuMemFreeAsync(scratch, stream.as_raw()))
        })
    };
    assert_eq!(set(&|scratch| scratch + BYTES as u64 - 1)?.method(), Method::Graph);
    assert_fails(set(&|scratch| scratch + BYTES as u64), ErrorKind::Unsupported, "been freed");
    assert_fails(set(&|_| freed), ErrorKind::Unsupported, "been freed");
    Ok(())
}

#[test]
fn beside_another_process_short_work_is_timed_within_a_turn_and_long_work_is_refused() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, mut sharing) = (Kernels::load(stream.context())?, None);
    let short = once().run(&stream, || {
        // The other process starts after the benchmark has first looked for one.
        sharing.get_or_insert_with(|| sim.set("turn", 2_000_000u32));
        kernels.spin(&stream, Duration::from_micros(50))
    })?;
    assert!(short.batch() <= 4 && short.to_string().contains("on a shared device"), "{short}");
    let long = || kernels.spin(&stream, Duration::from_millis(3));
    assert_fails(once().run(&stream, long), ErrorKind::Unreliable, "another process");
    assert_eq!(once().strict(false).run(&stream, long)?.warnings(), [Warning::SharedDevice]);
    Ok(())
}

#[test]
fn beside_another_process_a_ratio_comes_from_the_undisturbed_rounds_alone() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, _sharing) = (Kernels::load(stream.context())?, sim.set("turn", 2_000_000u32));
    let spin = |micros| kernels.spin(&stream, Duration::from_micros(micros));
    let mut random = fastrand::Rng::with_seed(1);
    let mut often_hit = || spin(if random.u8(..5) < 2 { 2100 } else { 100 });
    let benchmark = Benchmark::new().batch(1);
    let found = benchmark.compare(&stream, &mut [&mut || spin(100), &mut often_hit])?;
    assert!((found.ratios()[0].estimate() - 1.0).abs() < 0.02, "{found}");
    Ok(())
}

#[test]
fn a_run_makes_no_call_on_the_whole_context() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let kernels = Kernels::load(stream.context())?;
    let names = ["cuCtxRecordEvent", "cuCtxWaitEvent", "cuCtxSynchronize"];
    let before = names.map(|name| sim.count(name));
    once().run(&stream, || kernels.spin(&stream, Duration::from_micros(50)))?;
    assert_eq!(names.map(|name| sim.count(name)), before);
    Ok(())
}

#[test]
fn a_figure_is_refused_where_other_work_cannot_be_seen() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let kernels = Kernels::load(stream.context())?;
    let spin = || kernels.spin(&stream, Duration::from_micros(50));
    let mps = sim.set("MPS", true);
    assert_fails(once().run(&stream, spin), ErrorKind::Unreliable, "under MPS");
    assert!(once().strict(false).run(&stream, spin)?.warnings().contains(&Warning::UnderMps));
    drop(mps);
    let _hasty = sim.set("free at once", true);
    // A pause of the host can let the test's kernel finish by itself.
    let refusal = (0..20).find_map(|_| once().run(&stream, spin).err());
    assert_fails(refusal.map_or(Ok(()), Err), ErrorKind::Unreliable, "cannot show work");
    Ok(())
}

#[test]
fn work_on_another_stream_is_found_when_the_closure_waits_for_that_stream() -> Outcome {
    let _sim = sim();
    let context = Context::primary(0)?;
    let (timed, side) = (Stream::non_blocking(&context)?, Stream::non_blocking(&context)?);
    let kernels = Kernels::load(&context)?;
    let result = once().batch(1).strict(false).run(&timed, || {
        side.mark()?.wait()?;
        kernels.spin(&side, 10 * SHORT).and(kernels.spin(&timed, SHORT / 100))
    })?;
    let is_found = |warning: &Warning| matches!(warning, Warning::OtherStream { .. });
    assert!(result.warnings().iter().any(is_found), "{result}");
    Ok(())
}

#[test]
fn one_pause_in_a_free_is_not_taken_for_other_work() -> Outcome {
    let sim = sim();
    let context = Context::primary(0)?;
    let (timed, side) = (Stream::non_blocking(&context)?, Stream::non_blocking(&context)?);
    let kernels = Kernels::load(&context)?;
    let run = |paused_free: u32, left: Option<Duration>| {
        let (waits, mut trials, mut lateness) = (sim.count("cuStreamSynchronize"), 0, None);
        let _pause = sim.set("frees until a pause", paused_free);
        once().batch(1).cold_l2(false).run(&timed, || {
            // Only the check of the other streams makes that call. Its first trial alone is on time.
            trials += u32::from(sim.count("cuStreamSynchronize") > waits);
            drop(lateness.take());
            lateness = (2..=20).contains(&trials).then(|| sim.set("waits until a pause", 1u32));
            left.map_or(Ok(()), |time| kernels.spin(&side, time))?;
            kernels.spin(&timed, Duration::from_micros(50))
        })
    };
    for paused_free in 1..=4 {
        // A busy host may add a second pause, but not on every try.
        let is_clear = |it: Measurement| !it.to_string().contains("shared");
        let is_ever_clear = (0..5).any(|_| run(paused_free, None).is_ok_and(is_clear));
        assert!(is_ever_clear, "with a pause in free {paused_free}: {:?}", run(paused_free, None));
    }
    // Real work is still found if only one trial in several is on time.
    let refusal = (0..5).find_map(|_| run(0, Some(Duration::from_millis(2))).err());
    assert_fails(refusal.map_or(Ok(()), Err), ErrorKind::Unreliable, "on another stream");
    Ok(())
}

#[test]
fn cold_calls_take_each_place_in_a_cycle_of_four_launches() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, mut places) = (Kernels::load(stream.context())?, Vec::new());
    once().batch(16).check_other_streams(false).run(&stream, || {
        places.push((sim.count("cuLaunchKernel") + sim.count("cuLaunchKernelEx")) % 4);
        // With the flush these make four launches, which would keep every call in one place.
        (0..3).try_for_each(|_| kernels.spin(&stream, Duration::ZERO))
    })?;
    let last_batch = &places[places.len() - 16..];
    let calls_at = [0, 1, 2, 3].map(|place| last_batch.iter().filter(|&&at| at == place).count());
    assert_eq!(calls_at, [4; 4], "{places:?}");
    Ok(())
}

#[test]
fn a_cold_figure_is_the_same_when_the_work_makes_the_next_flush_quicker() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let kernels = Kernels::load(stream.context())?;
    let spin = || kernels.spin(&stream, Duration::from_micros(20));
    for as_graph in [false, true] {
        let cold = || once().batch(8).with_graph(as_graph).run(&stream, spin).map(|it| it.median());
        let (usual, _quicker) = (cold()?, sim.set("quicker flush", 5000u32));
        assert!(cold()?.abs_diff(usual) < Duration::from_nanos(100), "as a graph: {as_graph}");
    }
    Ok(())
}
