//! Timing on a driver that misbehaves.

use crate::*;
use cuda_event::benchmark_types::Warning;
use std::time::Duration;
use support::{Kernels, WithGraph};

mod benchmark;
mod profiler;
mod tuning;

const LAUNCH_FAILED: u32 = sys::CUresult::CUDA_ERROR_LAUNCH_FAILED.0;
const NOT_SUPPORTED: u32 = sys::CUresult::CUDA_ERROR_NOT_SUPPORTED.0;

fn once() -> Benchmark {
    Benchmark::new().time_limit(Duration::ZERO)
}

#[test]
fn a_time_that_is_no_number_is_an_error() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (event, marker) = (Event::new(stream.context())?, stream.mark_timed()?);
    event.record(&stream)?;
    event.wait()?;
    for time in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let _wrong = sim.set("elapsed bits", time.to_bits());
        assert_fails(event.elapsed_since(&event), ErrorKind::BadTimestamp, "on the host");
        assert_fails(event.elapsed_ms_since(&event), ErrorKind::BadTimestamp, &time.to_string());
        assert_fails(marker.elapsed_since(&marker), ErrorKind::BadTimestamp, "on the host");
    }
    Ok(())
}

#[test]
fn a_time_that_cannot_be_right_fails_the_timer_and_benchmark_and_drops_the_scope() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    for time in [f32::NAN, f32::INFINITY, -0.5, f32::MAX] {
        let (_wrong, profiler) = (sim.set("elapsed bits", time.to_bits()), Profiler::new());
        let ((), timing) = stream.time(|| ())?;
        profiler.track("a", &stream)?.scope("lost")?.end()?.wait()?;
        for answer in [
            timing.wait_elapsed().map(drop),
            timing.elapsed().map(drop),
            block_on(&timing).map(drop),
            once().run(&stream, || Ok(())).map(drop),
            profiler.collect(),
        ] {
            assert_fails(answer, ErrorKind::BadTimestamp, "on the host");
        }
        let profile = profiler.snapshot()?;
        assert_eq!((profile.spans().len(), profile.summary().len(), profile.dropped()), (0, 0, 1));
    }
    Ok(())
}

#[test]
fn a_fault_that_only_queries_report_reaches_those_who_poll() -> Outcome {
    let sim = sim();
    let (stream, profiler) = (Stream::new(&Context::primary(0)?)?, Profiler::new());
    let (track, _gate) = (profiler.track("a", &stream)?, stream.hold(LONG)?);
    let ((), timing) = stream.time(|| ())?;
    drop(track.scope("lost")?);
    let _fault = sim.set("cuEventQuery", LAUNCH_FAILED);
    assert_fails(timing.elapsed(), ErrorKind::DeviceFault, "faulted");
    assert_fails(profiler.collect(), ErrorKind::DeviceFault, "faulted");
    Ok(())
}

#[test]
fn a_driver_that_cannot_hold_a_stream_is_benchmarked_unheld() -> Outcome {
    let sim = sim();
    for call in ["cuMemHostRegister_v2", "cuStreamWaitValue32_v2"] {
        let stream = Stream::new(&Context::primary(0)?)?;
        let (kernels, _refused) = (Kernels::load(stream.context())?, sim.set(call, NOT_SUPPORTED));
        let result = once().time_limit(60 * SHORT).run(&stream, || kernels.spin(&stream, SHORT))?;
        // The host's delays count in what is taken off too, so the figure can be a little short.
        assert!(result.method() == Method::Unheld && result.median() >= SHORT * 9 / 10, "{result}");
    }
    Ok(())
}

#[test]
fn a_clock_that_is_throttled_for_part_of_the_samples_is_warned_of() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let kernels = Kernels::load(stream.context())?;
    let spin = || kernels.spin(&stream, Duration::from_micros(100));
    for graph in [false, true] {
        let full_speed = once().with_graph(graph).run(&stream, spin)?;
        assert_eq!((full_speed.clock_mhz(), full_speed.warnings()), (Some(1980), vec![]));
        let _throttled = sim.set("clock MHz", 1200u32);
        let slow = once().with_graph(graph).run(&stream, spin)?;
        assert!(slow.to_string().contains("throttled to 1200 MHz of 1980"), "{slow}");
    }
    let (mut calls, mut throttled) = (0, None);
    let result = Benchmark::new().batch(1).run(&stream, || {
        calls += 1;
        throttled = (calls % 4 == 0).then(|| sim.set("clock MHz", 900u32));
        spin()
    })?;
    assert_eq!(result.clock_mhz(), Some(1980));
    let warnings = result.warnings();
    assert!(matches!(warnings[..], [Warning::Throttled { clock_mhz: 900, peak_mhz: 1980, .. }]));
    Ok(())
}

#[test]
fn a_clock_that_cannot_be_measured_stops_no_benchmark_and_leaks_no_module() -> Outcome {
    let sim = sim();
    for call in ["cuModuleLoadData", "cuModuleGetFunction", "cuMemHostRegister_v2"] {
        let stream = Stream::new(&Context::primary(0)?)?;
        let (kernels, _refused) = (Kernels::load(stream.context())?, sim.set(call, NOT_SUPPORTED));
        let modules = sim.count("modules");
        let result = once().with_graph(true).run(&stream, || kernels.spin(&stream, SHORT))?;
        assert!(result.clock_mhz().is_none() && result.median() >= SHORT, "{result}");
        assert_eq!(sim.count("modules"), modules);
    }
    Ok(())
}

#[test]
fn whichever_call_fails_the_graph_method_leaves_no_graph_and_no_capture() -> Outcome {
    const UNKNOWN: u32 = 999;
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (kernels, graphs) = (Kernels::load(stream.context())?, sim.count("graphs"));
    let benchmark = once().with_graph(true).batch(2);
    for before in 0.. {
        (sim.fail)(before, UNKNOWN);
        let outcome = benchmark.run(&stream, || kernels.spin(&stream, Duration::ZERO));
        let unreached = (sim.fail)(0, 0);
        assert!(!stream.is_capturing()?);
        stream.mark()?.wait_timeout(LONG)?;
        assert_eq!(sim.count("graphs"), graphs);
        match outcome {
            Err(error) => assert_eq!(error.code(), Some(ErrorCode::Driver(UNKNOWN)), "{error}"),
            Ok(_) if unreached => break,
            Ok(_) => {}
        }
    }
    Ok(())
}
