//! Timestamps, the timer, the benchmark and the profiler.

use crate::*;
use cuda_event::{Benchmark, Method, Profiler, Timeline};
use std::time::{Duration, Instant};

#[test]
fn timestamps_are_in_order_and_a_timing_covers_them() -> Outcome {
    let (device, began) = (device(), Instant::now());
    let (fill, timing) = device.queue.time(|| device.fill(&device.queue))?;
    let (took, stamps) = (block_on(timing)?, fill.timestamps()?);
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

#[test]
fn a_benchmark_holds_the_queue_and_survives_a_closure_that_waits() -> Outcome {
    let (device, quick) = (device(), Benchmark::new().time_limit(Duration::from_millis(200)));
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
fn the_profiler_places_scopes_on_the_hosts_clock() -> Outcome {
    let (device, profiler) = (device(), Profiler::new());
    let first = profiler.track("first", &device.queue)?;
    let second =
        profiler.track("second", Queue::with_flags(&device.context, QueueFlags::PROFILING)?)?;
    let (user, _marker) = device.held();
    let scope = first.scope("fill")?;
    device.fill(&device.queue);
    second.wait_for(&scope.end()?)?;
    drop(second.scope("after")?);
    assert!(!profiler.wait_timeout(40 * SHORT)?);
    user.complete()?;
    assert!(profiler.wait_timeout(LONG)?);
    let profile = profiler.snapshot()?;
    assert_eq!(profile.spans().len(), 2);
    for span in profile.spans() {
        assert!((20 * SHORT..profile.epoch().elapsed()).contains(&span.start()), "{span:?}");
    }
    Ok(())
}
