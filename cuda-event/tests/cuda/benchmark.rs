//! The timer and the benchmark.

use crate::*;

mod comparing;
mod disturbances;
mod graphs;
mod other_streams;

const KERNEL: Duration = Duration::from_micros(100);

fn quick() -> Benchmark {
    Benchmark::new().time_limit(Duration::from_millis(300))
}

fn looks_empty(result: &Measurement) -> bool {
    use cuda_event::benchmark_types::Warning::{EmptyGraph, NearlyEmpty};
    result.warnings().iter().any(|warning| matches!(warning, EmptyGraph | NearlyEmpty))
}

#[test]
fn a_timing_is_polled_waited_for_or_awaited() -> Outcome {
    let gpu = gpu();
    let gate = gpu.a.hold(LONG)?;
    let (launched, timing) = gpu.a.time(|| gpu.kernels.spin(&gpu.a, SHORT))?;
    launched?;
    assert!(timing.elapsed()?.is_none() && timed_out(timing.wait_timeout(SHORT)));
    gate.open()?;
    let took = block_on(&timing)?;
    assert!(took >= SHORT);
    assert_eq!((timing.elapsed()?, timing.wait_elapsed()?), (Some(took), took));
    Ok(())
}

#[test]
fn host_work_is_reported_apart_from_the_devices() -> Outcome {
    let gpu = gpu();
    let result = quick().bytes(1000).flops(1 << 30).items(10).run(&gpu.a, || {
        std::thread::sleep(5 * KERNEL);
        gpu.kernels.spin(&gpu.a, KERNEL)
    })?;
    assert_eq!(result.method(), Method::Held);
    assert!(
        result.host_time() >= 5 * KERNEL && (KERNEL..2 * KERNEL).contains(&result.median()),
        "{result}"
    );
    assert!(result.min() <= result.median() && result.median() <= result.percentile(f64::INFINITY));
    assert!(
        (result.bytes_per_second().unwrap() * result.median().as_secs_f64() - 1000.0).abs() < 0.1
    );
    assert!(
        (result.items_per_second().unwrap() * result.median().as_secs_f64() - 10.0).abs() < 0.001
    );
    let rate = f64::from(1 << 30) / result.median().as_secs_f64();
    assert_eq!(result.flops_per_second(), Some(rate));
    assert!(result.to_string().contains(&format!("GB/s, {:.2} TFLOP/s", rate / 1e12)), "{result}");
    let times: Vec<Duration> = result.device_times().collect();
    assert_eq!(
        (times.len(), times[0], times.last()),
        (result.samples(), result.min(), Some(&result.max()))
    );
    assert!((result.min()..=result.max()).contains(&result.mean()));
    assert!(result.clock_mhz().is_some_and(|clock| (100..5000).contains(&clock)));
    assert!(result.stop().is_some() && !looks_empty(&result));
    Ok(())
}

#[test]
fn no_work_is_warned_of_and_an_empty_kernel_is_not() -> Outcome {
    let gpu = gpu();
    let kernel = quick().run(&gpu.a, || gpu.kernels.spin(&gpu.a, Duration::ZERO))?;
    assert!(!looks_empty(&kernel) && kernel.median() < KERNEL / 20, "{kernel}");
    let nothing = quick().run(&gpu.a, || Ok::<(), Error>(()))?;
    assert!(looks_empty(&nothing) && nothing.to_string().contains("another stream"), "{nothing}");
    Ok(())
}

#[test]
fn a_figure_is_cold_where_it_can_be_and_says_which_it_is() -> Outcome {
    let gpu = gpu();
    let spin = || gpu.kernels.spin(&gpu.a, KERNEL);
    let is_right = |time: Duration| (KERNEL..KERNEL + KERNEL / 20).contains(&time);
    for graph in [false, true] {
        let cold = quick().with_graph(graph).run(&gpu.a, spin)?;
        assert!(
            cold.is_cold() && is_right(cold.median()) && is_right(cold.warm_median()),
            "{cold}"
        );
        assert!(
            cold.to_string().contains("µs cold") && cold.to_string().contains("µs warm"),
            "{cold}"
        );
    }
    for benchmark in [quick().cold_l2(false), quick().repeats(2)] {
        let warm = benchmark.run(&gpu.a, spin)?;
        assert!(!warm.is_cold() && warm.median() == warm.warm_median(), "{warm}");
        assert!(
            warm.to_string().contains("µs warm") && !warm.to_string().contains("cold"),
            "{warm}"
        );
    }
    Ok(())
}

#[test]
fn setup_comes_before_each_call_and_is_not_timed() -> Outcome {
    let (gpu, is_fresh) = (gpu(), std::cell::Cell::new(false));
    let setup = || gpu.kernels.spin(&gpu.a, 3 * KERNEL).map(|()| is_fresh.set(true));
    let wearing =
        || gpu.kernels.spin(&gpu.a, if is_fresh.take() { KERNEL } else { Duration::ZERO });
    for graph in [false, true] {
        let result = quick().with_graph(graph).setup(setup).run(&gpu.a, wearing)?;
        assert!(result.median().abs_diff(KERNEL) < KERNEL / 20, "{result}");
        assert!(result.warm_median().abs_diff(KERNEL) < KERNEL / 20, "{result}");
    }
    Ok(())
}

#[test]
fn a_call_that_is_lost_in_the_setups_noise_is_given_as_a_bound() -> Outcome {
    // The setup is longer with the call than without it in one sample, and shorter in the next.
    let (gpu, mut lengths) = (gpu(), [1, 9, 9, 1].into_iter().cycle());
    let noisy = || gpu.kernels.spin(&gpu.a, KERNEL * lengths.next().unwrap());
    let spin = || gpu.kernels.spin(&gpu.a, Duration::ZERO);
    let result = quick()
        .batch(1)
        .cold_l2(false)
        .check_other_streams(false)
        .setup(noisy)
        .run(&gpu.a, spin)?;
    assert!(result.to_string().starts_with("at most") && result.median() > KERNEL / 20, "{result}");
    assert!(!result.warnings().is_empty());
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_call_does_not_overlap_the_next() -> Outcome {
    let gpu = gpu();
    let early = support::EarlyKernel::load(&gpu.ctx)?;
    for graph in [false, true] {
        let launch = || early.increment(&gpu.a, None, KERNEL / 2, KERNEL / 2);
        let result = quick().with_graph(graph).run(&gpu.a, launch)?;
        assert!(result.median().min(result.warm_median()) > KERNEL * 95 / 100, "{result}");
    }
    Ok(())
}

#[test]
fn a_closure_that_outlasts_the_hold_is_measured_more_plainly() -> Outcome {
    let gpu = gpu();
    let launches = |count| (0..count).try_for_each(|_| gpu.kernels.spin(&gpu.a, Duration::ZERO));
    let synchronising = quick().run(&gpu.a, || launches(1).and(gpu.a.mark()?.wait()))?;
    assert!(
        synchronising.method() == Method::Unheld && synchronising.to_string().contains("not held")
    );
    assert_eq!(quick().run(&gpu.a, || launches(1500))?.method(), Method::Unheld);
    Ok(())
}

#[test]
fn a_closure_that_fails_or_panics_leaves_the_stream_free() -> Outcome {
    let gpu = gpu();
    let while_held = || gpu.a.mark().is_ok_and(|marker| timed_out(marker.wait_timeout(10 * SHORT)));
    let failed = quick().run(&gpu.a, || -> Outcome {
        if while_held() { Err("mine".into()) } else { Ok(()) }
    });
    assert_eq!(failed.unwrap_err().to_string(), "mine");
    let panics = || {
        quick()
            .run(&gpu.a, || if while_held() { panic!("on purpose") } else { Ok::<(), Error>(()) })
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
    assert!(is_free(&gpu.a));
    Ok(())
}

#[test]
fn limits_of_any_size_are_valid_and_long_runs_report_progress() -> Outcome {
    let gpu = gpu();
    let spin = |time| gpu.kernels.spin(&gpu.a, time);
    let once = Benchmark::new().time_limit(Duration::ZERO).run(&gpu.a, || spin(KERNEL))?;
    assert_eq!((once.samples(), once.stop()), (1, Some(Stop::TimeLimit)));
    let endless = Benchmark::new().time_limit(Duration::MAX).noise_limit(10.0);
    assert_eq!(endless.run(&gpu.a, || spin(KERNEL))?.stop(), Some(Stop::Quiet));
    assert_fails(
        quick().noise_limit(f64::NAN).run(&gpu.a, || spin(KERNEL)),
        ErrorKind::InvalidArgument,
        "0.005",
    );

    let (mut reports, mut random) = (0, fastrand::Rng::with_seed(1));
    let noisy = || spin(SHORT * random.u32(2..6));
    Benchmark::new().time_limit(Duration::from_secs(2)).run_with_progress(
        &gpu.a,
        noisy,
        |so_far| {
            assert!(so_far.stop().is_none() && so_far.min() >= 2 * SHORT - KERNEL);
            reports += 1;
        },
    )?;
    assert_eq!(reports, 1);
    Ok(())
}

#[test]
fn a_timing_whose_key_lies_still_covers_its_work() -> Outcome {
    let gpu = gpu();
    for round in 0..24 {
        let length = if round % 8 == 7 { 2 * SHORT } else { 10 * KERNEL };
        let (launched, timing) = gpu.a.time_keyed("step", || gpu.kernels.spin(&gpu.a, length))?;
        launched?;
        assert!(timing.wait_elapsed()? >= length);
    }
    Ok(())
}

#[test]
fn nothing_persists_in_the_cache_for_cold_calls_and_the_limit_is_restored() -> Outcome {
    const SET_ASIDE: sys::CUlimit = sys::CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE;
    let gpu = gpu();
    let limit = || {
        let mut bytes = 0;
        // SAFETY: the pointer is to a local.
        support::inside(&gpu.ctx, || unsafe { cuda!(cuCtxGetLimit(&mut bytes, SET_ASIDE)) })
            .map(|()| bytes)
    };
    // SAFETY: the call takes no pointer.
    let set =
        |bytes| support::inside(&gpu.ctx, || unsafe { cuda!(cuCtxSetLimit(SET_ASIDE, bytes)) });
    let original = limit()?;
    set(original.max(1 << 20))?;
    let (chosen, mut seen) = (limit()?, Vec::new());
    quick().run(&gpu.a, || {
        seen.push(limit()?);
        gpu.kernels.spin(&gpu.a, KERNEL)
    })?;
    seen.push(limit()?);
    seen.dedup();
    set(original)?;
    assert_eq!(seen, [chosen, 0, chosen]);
    Ok(())
}
