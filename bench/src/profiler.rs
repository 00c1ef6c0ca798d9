//! The profiler's cost, and how well it keeps to the host's clock.

use crate::gpu::{Gpu, Result};
use crate::measure::{each, interleaved, median, micros, percentile, verdict};
use crate::observer::Observer;
use cuda_event::{Completion, Event, Profiler, Stream, StreamExt, Track, sys};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

mod always_on;
mod draining;
pub mod idle_neighbours;
mod in_graphs;

const MINUTE: Duration = Duration::from_secs(60);

static OLD_PROFILER: OnceLock<(Profiler, Track<Stream>)> = OnceLock::new();

pub fn cost(gpu: &Gpu) -> Result {
    let (stream, pair) =
        (Stream::non_blocking(&gpu.ctx)?, [Event::new(&gpu.ctx)?, Event::new(&gpu.ctx)?]);
    let drain = || stream.mark().unwrap().wait().unwrap();
    // SAFETY: the handles are alive.
    let record = |event: &Event| unsafe { sys::cuEventRecord(event.as_raw(), stream.as_raw()) };
    let raw = |count| each(count, || pair.each_ref().map(record));
    let lost = std::cell::Cell::new(0);
    let scopes = |count: u32, collect: bool| {
        let profiler = Profiler::with_capacity(count as usize);
        let track = profiler.track("stream", &stream).unwrap();
        let queuing = each(count, || track.scope("scope").unwrap());
        let collecting = each(1, || {
            (profiler.wait_for_stream_scopes(MINUTE).unwrap(), profiler.collect().unwrap())
        });
        lost.set(lost.get() + count as usize - profiler.snapshot().unwrap().spans().len());
        queuing + if collect { collecting / f64::from(count) } else { 0.0 }
    };
    let compare = |what: &str, limit: f64, [ours, baseline]: [f64; 2], against: &str| {
        let figure = format!("{ours:.0} ns ({:.2})", ours / baseline);
        verdict(
            ours <= limit * baseline,
            format!("{what}: at most {limit} times {against}"),
            figure,
            format!("{baseline:.0} ns"),
        );
    };
    let two_records = "two raw timed records";
    compare(
        "a scope",
        1.15,
        interleaved(101, drain, [&|| scopes(250, false), &|| raw(250)]),
        two_records,
    );
    let [collected, baseline] =
        interleaved(3, drain, [&|| scopes(100_000, true), &|| raw(100_000)]);
    compare("a scope, with collection", 1.1, [collected, baseline], two_records);
    compare(
        "each of a million scopes",
        1.1,
        [scopes(1_000_000, true), collected],
        "each of 100,000",
    );
    verdict(
        lost.get() == 0,
        "those scopes: none dropped",
        lost.get(),
        "queued as fast as possible",
    );
    Ok(())
}

pub fn in_a_server(gpu: &Gpu) -> Result {
    support::make_current(&gpu.ctx)?;
    in_graphs::cost(gpu)?;
    in_graphs::every_span_once(gpu)?;
    always_on::tail_of_a_scope(gpu)?;
    always_on::switched_off(gpu)?;
    always_on::many_threads()?;
    always_on::stalls(gpu)?;
    always_on::deep_stall(gpu)?;
    idle_neighbours::slowdown(gpu)
}

pub fn start_minute(gpu: &Gpu) -> Result {
    let profiler = Profiler::new();
    let track = profiler.track("stream", Stream::non_blocking(&gpu.ctx)?)?;
    OLD_PROFILER.get_or_init(|| (profiler, track));
    Ok(())
}

pub fn drift(gpu: &'static Gpu) -> Result {
    let (profiler, track) = OLD_PROFILER.get().ok_or("the minute was not started")?;
    let epoch = profiler.snapshot()?.epoch();
    std::thread::sleep((epoch + MINUTE).saturating_duration_since(Instant::now()));
    let (observer, mut seen) = (Observer::start(gpu)?, Vec::new());
    // The last scope waits three seconds behind other work, far from its anchor.
    for delay in [Duration::ZERO; 200].into_iter().chain([Duration::from_secs(3)]) {
        gpu.kernels.spin(track.timeline(), delay)?;
        let scope = track.scope("probe")?;
        let kernel = observer.launch(track.timeline(), Duration::from_millis(5));
        scope.end()?.wait()?;
        seen.push(observer.ended(kernel) - epoch);
    }
    let profile = profiler.snapshot()?;
    let ends = profile.spans().iter().map(|span| span.start() + span.duration());
    let errors: Vec<f64> = ends.zip(seen).map(|(end, seen)| micros(end.abs_diff(seen))).collect();
    let (typical, tail, delayed) = (median(&errors), percentile(&errors, 99), errors[200]);
    verdict(
        tail.max(delayed) <= 50.0,
        "device time after a minute: within 50 µs of the host's",
        format!("median {typical:.1} µs, p99 {tail:.1}, {delayed:.1} when queued 3 s ahead"),
        format!("after {:.0?}", epoch.elapsed()),
    );
    Ok(())
}
