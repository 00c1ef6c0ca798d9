//! The benchmark as `do_bench` runs it.

use crate::*;
use cuda_event::Stop;
use cuda_event::internal::for_tuning;
use std::time::Duration;
use support::{Kernels, WithGraph};

const KERNEL: Duration = Duration::from_micros(50);

/// A run that waited for either limit would never end.
fn unlimited() -> Benchmark {
    for_tuning(Benchmark::new().time_limit(Duration::MAX), Duration::MAX)
}

fn brief() -> Benchmark {
    for_tuning(Benchmark::new().time_limit(Duration::from_millis(20)), Duration::ZERO)
}

#[test]
fn a_steady_kernel_takes_eight_cold_samples() -> Outcome {
    let _sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let kernels = Kernels::load(stream.context())?;
    for (graph, method) in [(false, Method::Held), (true, Method::Graph)] {
        let result =
            unlimited().with_graph(graph).run(&stream, || kernels.spin(&stream, KERNEL))?;
        assert_eq!((result.samples(), result.stop()), (8, Some(Stop::Steady)), "{result}");
        assert!(result.is_cold() && result.method() == method, "{result}");
        assert!(result.median().abs_diff(KERNEL) < KERNEL / 20, "{result}");
    }
    Ok(())
}

#[test]
fn the_warm_up_lasts_until_the_clock_is_up() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, mut calls) = (Kernels::load(stream.context())?, 0);
    let mut slow_clock = Some(sim.set("clock MHz", 345u32));
    let result = unlimited().run(&stream, || {
        calls += 1;
        slow_clock.take_if(|_| calls > 300);
        kernels.spin(&stream, if slow_clock.is_some() { 5 * KERNEL } else { KERNEL })
    })?;
    assert!(result.max() < 2 * KERNEL && result.warnings().is_empty(), "{result}");
    Ok(())
}

#[test]
fn a_closure_that_waits_is_found_in_three_calls_and_still_checked() -> Outcome {
    let _sim = sim();
    let context = Context::primary(0)?;
    let (stream, side) = (Stream::non_blocking(&context)?, Stream::non_blocking(&context)?);
    let (kernels, mut calls) = (Kernels::load(&context)?, 0);
    let waiting = || kernels.spin(&stream, KERNEL).and(stream.mark()?.wait());
    let result = brief().check_other_streams(false).run(&stream, || {
        calls += 1;
        waiting()
    })?;
    // Two calls warm up, three outlast their holds, and each of the rest is a sample.
    assert!(
        result.method() == Method::Unheld && calls <= 5 + result.samples(),
        "{calls}, {result}"
    );
    let leaving = || waiting().and(kernels.spin(&side, 50 * SHORT));
    assert_fails(brief().batch(1).run(&stream, leaving), ErrorKind::Unreliable, "another stream");
    Ok(())
}

#[test]
fn two_pauses_of_the_host_are_not_taken_for_a_wait() -> Outcome {
    let _sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, mut calls) = (Kernels::load(stream.context())?, 0);
    let result = brief().run(&stream, || {
        calls += 1;
        if [3, 4].contains(&calls) {
            std::thread::sleep(Duration::from_millis(30));
        }
        kernels.spin(&stream, KERNEL)
    })?;
    assert_eq!(result.method(), Method::Held);
    Ok(())
}

#[test]
fn a_process_that_starts_between_two_kernels_is_noticed() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let kernels = Kernels::load(stream.context())?;
    let long = || kernels.spin(&stream, Duration::from_millis(3));
    brief().run(&stream, long)?;
    let _sharing = sim.set("turn", 2_000_000u32);
    for _ in 0..2 {
        assert_fails(brief().run(&stream, long), ErrorKind::Unreliable, "another process");
    }
    Ok(())
}
