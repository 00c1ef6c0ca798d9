//! Timestamps, the timer, the benchmark and the profiler.

use crate::*;
use cuda_event::{Benchmark, Method, Profiler, Timeline};
use std::time::{Duration, Instant};
use support::WithGraph;

#[test]
fn timestamps_are_in_order_and_a_timing_covers_them() -> Outcome {
    let device = device();
    let began = Instant::now();
    let (fill, timing) = device.queue.time(|| device.fill(&device.queue))?;
    let took = block_on(timing)?;
    let stamps = fill.timestamps()?;
    assert!(
        [stamps.queued, stamps.submitted, stamps.started, stamps.ended].is_sorted(),
        "{stamps:?}"
    );
    assert_eq!(stamps.running()?.as_nanos(), (stamps.ended - stamps.started).into());
    assert_eq!(stamps.waiting()?.as_nanos(), (stamps.started - stamps.queued).into());
    assert!(stamps.running()? <= took && took <= began.elapsed(), "{took:?} {stamps:?}");
    assert_fails(Queue::new(&device.context)?.time(|| ()), ErrorKind::Untimed, "PROFILING");
    Ok(())
}

/// The driver's own start and end of a command.
pub fn raw_stamps(event: &Event) -> [u64; 2] {
    use opencl3::event::{self, CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};
    [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END]
        .map(|stage| event::get_event_profiling_info(event.as_raw(), stage).unwrap().into())
}

/// Intel's runtime does not stamp when a marker was queued.
#[test]
fn a_stage_without_a_stamp_does_not_spoil_the_others() -> Outcome {
    let device = device();
    let marker = device.queue.marker(&[])?;
    marker.wait()?;
    let stamps = marker.timestamps()?;
    assert_eq!([stamps.started, stamps.ended], raw_stamps(&marker));
    assert!(Duration::from_nanos(stamps.started.abs_diff(stamps.queued)) < LONG, "{stamps:?}");
    Ok(())
}

#[test]
fn a_commands_own_event_gives_its_length_without_the_wait_before_it() -> Outcome {
    let device = device();
    let Held { user, marker: _marker } = device.held();
    let fill = device.fill(&device.queue);
    assert!(timed_out(fill.wait_timeout(10 * SHORT)));
    let released = Instant::now();
    user.complete()?;
    fill.wait()?;
    let ran = fill.timestamps()?.running()?;
    let [started, ended] = raw_stamps(&fill);
    assert_eq!(ran, Duration::from_nanos(ended - started));
    assert!(Duration::ZERO < ran && ran <= released.elapsed(), "{ran:?}");
    Ok(())
}

#[test]
fn a_benchmark_holds_the_queue_and_survives_a_closure_that_waits() -> Outcome {
    let device = device();
    let quick = Benchmark::new().time_limit(Duration::from_millis(200));
    let fill = || -> Result<Event, Error> { Ok(device.fill(&device.queue)) };
    let held = quick.run(&device.queue, || fill().map(drop))?;
    assert!(held.method() == Method::Held && held.min() > Duration::from_micros(5), "{held}");
    assert_eq!(quick.run(&device.queue, || fill()?.wait())?.method(), Method::Unheld);
    assert_fails(
        quick.cold_l2(true).run(&device.queue, || fill().map(drop)),
        ErrorKind::Unsupported,
        "cold_l2",
    );
    Ok(())
}

/// Neither driver has `clGetDeviceAndHostTimer`, and each counts from its own epoch.
#[test]
fn a_wait_for_the_profiler_covers_a_scope_that_began_while_off() -> Outcome {
    let (device, profiler) = (device(), Profiler::new());
    let track = profiler.track("queue", &device.queue)?;
    profiler.set_enabled(false);
    let (scope, Held { user, marker: _marker }) = (track.scope("fill")?, device.held());
    device.fill(&device.queue);
    drop(scope);
    assert!(timed_out(profiler.wait_for_stream_scopes(4 * SHORT)));
    user.complete()?;
    Ok(profiler.wait_for_stream_scopes(LONG)?)
}

#[test]
fn the_profiler_places_scopes_on_the_hosts_clock() -> Outcome {
    let device = device();
    let profiler = Profiler::new();
    let first = profiler.track("first", &device.queue)?;
    let second =
        profiler.track("second", Queue::with_flags(&device.context, QueueFlags::PROFILING)?)?;
    let Held { user, marker: _marker } = device.held();
    let scope = first.scope("fill")?;
    device.fill(&device.queue);
    second.wait_for(&scope.end()?)?;
    drop(second.scope("after")?);
    assert!(timed_out(profiler.wait_for_stream_scopes(40 * SHORT)));
    user.complete()?;
    profiler.wait_for_stream_scopes(LONG)?;
    let profile = profiler.snapshot()?;
    assert_eq!(profile.spans().len(), 2);
    for span in profile.spans() {
        let latest = profile.epoch().elapsed() + span.start_uncertainty().unwrap_or_default();
        assert!((20 * SHORT..latest).contains(&span.start()), "{span:?}");
    }
    Ok(())
}

#[test]
fn a_queue_is_timed_through_any_pointer_and_a_reference_to_one() -> Outcome {
    fn check(timeline: impl Timeline) -> Outcome {
        assert!(timeline.time_keyed(1, || ())?.1.wait_elapsed()? < LONG);
        Ok(())
    }
    let device = device();
    let new = || Queue::with_flags(&device.context, QueueFlags::PROFILING);
    let mut owned = new()?;
    let boxed = Box::new(new()?);
    let counted = std::rc::Rc::new(new()?);
    let shared = std::sync::Arc::new(new()?);
    check(&owned).and(check(&boxed)).and(check(&counted)).and(check(&shared))?;
    check(&mut owned).and(check(owned)).and(check(boxed)).and(check(counted)).and(check(shared))
}

#[test]
fn queues_are_compared_and_what_only_cuda_has_is_refused() -> Outcome {
    let device = device();
    let briefly = Benchmark::new().time_limit(Duration::ZERO).batch(1);
    let fills = |count| {
        (0..count).for_each(|_| drop(device.fill(&device.queue)));
        Ok::<(), cuda_event::Error>(())
    };
    let comparison = briefly.compare(&device.queue, &mut [&mut || fills(1), &mut || fills(8)])?;
    assert!(comparison.ratios()[0].estimate() > 1.0, "{comparison}");
    assert!(!comparison.to_string().contains("the graph method leaves"), "{comparison}");
    assert_eq!(comparison.measurements()[0].clock_mhz(), None);
    for (refused, cure) in [
        (briefly.with_graph(true), "leave graph off"),
        (briefly.check_other_streams(true), "leave check_other_streams off"),
    ] {
        assert_fails(refused.run(&device.queue, || fills(1)), ErrorKind::Unsupported, cure);
    }
    Ok(())
}

#[test]
fn a_thread_that_started_before_the_driver_stops_before_it_too() -> Outcome {
    exit_order::threads_stop_before_a_later_driver(|| Context::first_available().unwrap())
}

#[test]
fn a_timing_behind_a_failed_command_ends() -> Outcome {
    let device = device();
    for _ in 0..50 {
        let queue = Queue::with_flags(&device.context, QueueFlags::PROFILING)?;
        let user = UserEvent::new(&device.context)?;
        let (held, timing) = queue.time(|| queue.barrier(&[user.event()]))?;
        drop(user);
        assert_fails(held?.wait(), ErrorKind::CommandFailed, "failed");
        // A driver may go on with the commands behind a failed one, but none may hang.
        for timing in [Ok(timing), queue.time(|| ()).map(|((), later)| later)] {
            let outcome = timing.and_then(|timing| timing.wait_elapsed());
            let outcome = outcome.map_err(|error| error.kind());
            assert!(matches!(outcome, Ok(_) | Err(ErrorKind::CommandFailed)), "{outcome:?}");
        }
    }
    Ok(())
}
