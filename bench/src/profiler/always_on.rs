//! What it costs to leave the profiler on, and how soon it names a hang.

use super::draining::while_draining;
use crate::gpu::{Gpu, Result};
use crate::measure::{each, interleaved, median, percentile, verdict};
use cuda_event::profiler_types::{StallCause, Subscription};
use cuda_event::{Completion, Event, Profile, Profiler, Stream, StreamExt, sys};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use support::Graph;

pub fn tail_of_a_scope(gpu: &Gpu) -> Result {
    let (profiler, stream) = (Profiler::new(), Stream::non_blocking(&gpu.ctx)?);
    let track = profiler.track("stream", &stream)?;
    let pair = [Event::new(&gpu.ctx)?, Event::new(&gpu.ctx)?];
    // SAFETY: the handles are alive.
    let record = |event: &Event| unsafe { sys::cuEventRecord(event.as_raw(), stream.as_raw()) };
    // SAFETY: as above. This spins, since a call after a sleep is slow.
    let idle = || unsafe { support::cuda!(cuStreamSynchronize(stream.as_raw())) };
    let (mut ours, mut raw) = (Vec::new(), Vec::new());
    while_draining(&profiler, drop, || {
        for _ in 0..1000 {
            ours.extend((0..200).map(|_| each(1, || track.scope("scope").unwrap()) / 1e3));
            idle()?;
            raw.extend((0..200).map(|_| each(1, || pair.each_ref().map(record)) / 1e3));
            idle()?;
        }
        Ok(())
    })?;
    let tail = |times: &mut Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[times.len() * 999 / 1000]
    };
    let (our_tail, raw_tail) = (tail(&mut ours), tail(&mut raw));
    verdict(
        our_tail < 20.0,
        "a scope beside a thread that drains: p99.9 under 20 µs",
        format!(
            "{our_tail:.1} µs (median {:.2}, most {:.0})",
            median(&ours),
            percentile(&ours, 100)
        ),
        format!("two raw timed records {raw_tail:.1} (median {:.2})", median(&raw)),
    );
    Ok(())
}

pub fn switched_off(gpu: &Gpu) -> Result {
    const CALLS: u32 = 100_000;
    let (profiler, stream) = (Profiler::new(), Stream::non_blocking(&gpu.ctx)?);
    let track = profiler.track("stream", &stream)?;
    profiler.set_enabled(false);
    let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    let status = &raw mut status;
    // SAFETY: the stream is alive, and the pointer is to a local.
    let is_capturing = || unsafe { sys::cuStreamIsCapturing(stream.as_raw(), status) };
    let [on_stream, on_host, raw] = interleaved(
        21,
        || (),
        [
            &|| each(CALLS, || drop(track.scope("scope").unwrap())),
            &|| each(CALLS, || drop(profiler.host_scope("scope"))),
            &|| each(CALLS, is_capturing),
        ],
    );
    verdict(
        on_stream <= raw + 10.0,
        "a scope on a stream, switched off: at most 10 ns more than cuStreamIsCapturing",
        format!("{on_stream:.1} ns"),
        format!("{raw:.1} ns"),
    );
    let target = "a host scope, switched off: at most 10 ns";
    verdict(on_host <= 10.0, target, format!("{on_host:.1} ns"), "no driver call");
    Ok(())
}

pub fn many_threads() -> Result {
    const THREADS: u32 = 64;
    /// A little over a million a second in all.
    const EACH_MILLISECOND: u32 = 16;
    const MILLISECONDS: u32 = 2000;
    let (profiler, mut spans, mut summarised) = (Profiler::new(), 0, 0);
    let count = |profile: Profile| {
        spans += profile.spans().len() as u64;
        summarised += profile.summary().iter().map(|row| row.count()).sum::<u64>();
    };
    let took = while_draining(&profiler, count, || {
        let began = Instant::now();
        let run = || {
            for due in (1..=MILLISECONDS).map(|tick| began + tick * Duration::from_millis(1)) {
                (0..EACH_MILLISECOND).for_each(|_| drop(profiler.host_scope("step")));
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
            }
        };
        std::thread::scope(|threads| (0..THREADS).for_each(|_| drop(threads.spawn(run))));
        Ok(began.elapsed())
    })?;
    let made = u64::from(THREADS * EACH_MILLISECOND * MILLISECONDS);
    let rate = made as f64 / took.as_secs_f64();
    verdict(
        spans == made && summarised == made && rate >= 1e6,
        format!("{THREADS} threads of host scopes, a million a second: none lost"),
        format!("{spans} spans, {summarised} in the summaries"),
        format!("{made} made, at {rate:.0} a second"),
    );
    Ok(())
}

/// Sends the time and the size of each report of a hang.
fn watch(
    profiler: &Profiler,
    limit: Duration,
    sender: mpsc::Sender<(Instant, usize)>,
) -> Result<Subscription> {
    Ok(profiler.on_stall(limit, move |stall| {
        if !matches!(stall.cause(), StallCause::Ended(_)) {
            let _ = sender.send((Instant::now(), stall.to_string().len()));
        }
    })?)
}

pub fn deep_stall(gpu: &Gpu) -> Result {
    let limit = Duration::from_millis(500);
    let (profiler, (sender, reports)) = (Profiler::new(), mpsc::channel());
    let track = profiler.track("stream", Stream::non_blocking(&gpu.ctx)?)?;
    let _watchdog = watch(&profiler, limit, sender)?;
    let open = |depth| track.scope(format!("scope {depth}"));
    let _open = (0..10_000).map(open).collect::<std::result::Result<Vec<_>, _>>()?;
    let began = Instant::now();
    gpu.kernels.spin(track.timeline(), 3 * limit)?;
    track.timeline().mark()?.wait()?;
    let reports: Vec<_> = reports.try_iter().collect();
    let &(time, bytes) = reports.first().ok_or("the hang was not reported")?;
    let share = (time - began).div_duration_f64(limit);
    verdict(
        reports.len() == 1 && bytes < 8000 && share <= 1.2,
        "one hang under 10,000 open scopes: one report, under 8 KB, within 1.2 times the limit",
        format!("{} of {bytes} bytes, at {share:.3}", reports.len()),
        format!("a limit of {limit:?}"),
    );
    Ok(())
}

pub fn stalls(gpu: &Gpu) -> Result {
    for limit in [100, 500].map(Duration::from_millis) {
        let (profiler, (sender, reports)) = (Profiler::new(), mpsc::channel());
        let track = profiler.track("stream", Stream::non_blocking(&gpu.ctx)?)?;
        let _watchdog = watch(&profiler, limit, sender)?;
        let stream = track.timeline();
        let hang =
            || track.scope("hang").and_then(|_scope| gpu.kernels.spin(stream, limit * 5 / 4));
        let reported_after = |launch: &dyn Fn() -> Result| -> Result<f64> {
            let began = Instant::now();
            launch()?;
            stream.mark()?.wait()?;
            Ok((reports.recv_timeout(limit)?.0 - began).div_duration_f64(limit))
        };
        let on_stream = reported_after(&|| Ok(hang()?))?;
        let graph = Graph::capture(stream, hang)?;
        let in_replay = reported_after(&|| Ok(graph.launch(stream)?))?;
        verdict(
            [on_stream, in_replay].iter().all(|share| (1.0..=1.2).contains(share)),
            format!("a stall, with a limit of {limit:?}: reported within 1.2 times that"),
            format!("{on_stream:.3} on a stream, {in_replay:.3} in a replay"),
            "from the launch",
        );
    }
    Ok(())
}
