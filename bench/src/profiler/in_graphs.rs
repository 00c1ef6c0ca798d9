//! Scopes in graphs.

use super::draining::while_draining;
use crate::gpu::{Gpu, Result};
use crate::measure::{each, interleaved, micros, verdict};
use cuda_event::{Completion, Error, Profiler, Stream, StreamExt, Timeline, Track};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};
use support::Graph;

const SCOPES: u32 = 64;

fn capture(gpu: &Gpu, track: &Track<Stream>, kernel: Duration, scoped: bool) -> Result<Graph> {
    capture_with(track, scoped, || gpu.kernels.spin(track.timeline(), kernel))
}

fn capture_with(
    track: &Track<Stream>,
    scoped: bool,
    launch: impl Fn() -> std::result::Result<(), Error>,
) -> Result<Graph> {
    Ok(Graph::capture(track.timeline(), || {
        (0..SCOPES).try_for_each(|layer| {
            let _scope = scoped.then(|| track.scope(format!("layer {layer}"))).transpose()?;
            launch()
        })
    })?)
}

pub fn cost(gpu: &Gpu) -> Result {
    let profiler = Profiler::new();
    let track = profiler.track("stream", Stream::non_blocking(&gpu.ctx)?)?;
    let (stream, kernel) = (track.timeline(), Duration::from_micros(10));
    let (plain, scoped) =
        (capture(gpu, &track, kernel, false)?, capture(gpu, &track, kernel, true)?);

    let early = support::EarlyKernel::load(&gpu.ctx)?;
    let [early_plain, early_scoped] = [false, true].map(|scoped| {
        capture_with(&track, scoped, || early.increment(stream, None, Duration::ZERO, kernel))
    });
    let (early_plain, early_scoped) = (early_plain?, early_scoped?);
    let each_kernel = |graph: &Graph| {
        graph.launch(stream).unwrap();
        let ((), timing) = stream.time(|| graph.launch(stream).unwrap()).unwrap();
        micros(timing.wait_elapsed().unwrap()) / f64::from(SCOPES)
    };
    let [without, with] =
        interleaved(21, || (), [&|| each_kernel(&early_plain), &|| each_kernel(&early_scoped)]);
    verdict(
        with - without <= 1.9,
        "a scope in a graph of PDL kernels: adds at most 1.9 µs",
        format!("{:.2} µs", with - without),
        format!("a kernel takes {without:.2} µs without"),
    );

    let launch = |graph: &Graph| each(1, || graph.launch(stream).unwrap()) / 1e3;
    // SAFETY: the stream is alive. This spins, since a launch after a sleep is slow.
    let idle = || unsafe { support::cuda!(cuStreamSynchronize(stream.as_raw())) }.unwrap();
    let [without, with] = interleaved(301, idle, [&|| launch(&plain), &|| launch(&scoped)]);
    verdict(
        with - without < 1.0,
        format!("{SCOPES} scopes in a graph: add under 1 µs to its launch call"),
        format!("{with:.2} µs"),
        format!("{without:.2} µs without"),
    );
    Ok(())
}

pub fn every_span_once(gpu: &Gpu) -> Result {
    const REPLAYS: usize = 10_000;
    const IN_FLIGHT: usize = 8;
    let profiler = Profiler::new();
    let track = profiler.track("stream", Stream::non_blocking(&gpu.ctx)?)?;
    // Empty kernels, so that spans come as fast as they can.
    let graph = capture(gpu, &track, Duration::ZERO, true)?;
    let (mut starts, mut dropped, mut unsure) = (HashMap::<String, Vec<Duration>>::new(), 0, 0);
    let count = |profile: cuda_event::Profile| {
        dropped += profile.dropped();
        for span in profile.spans() {
            starts.entry(span.name().into()).or_default().push(span.start());
            unsure += usize::from(span.start_uncertainty().is_some());
        }
    };
    let took = while_draining(&profiler, count, || {
        let (began, mut in_flight) = (Instant::now(), VecDeque::new());
        for _ in 0..REPLAYS {
            graph.launch(track.timeline())?;
            in_flight.push_back(track.timeline().mark()?);
            if in_flight.len() == IN_FLIGHT {
                in_flight.pop_front().iter().try_for_each(Completion::wait)?;
            }
        }
        cuda_event::wait_all(in_flight)?;
        Ok(began.elapsed())
    })?;
    let is_once_each =
        |starts: &Vec<Duration>| starts.len() == REPLAYS && starts.is_sorted_by(|a, b| a < b);
    verdict(
        starts.len() == SCOPES as usize && starts.values().all(is_once_each) && dropped == 0,
        format!("{SCOPES} scopes, {REPLAYS} replays, {IN_FLIGHT} in flight: every span once"),
        format!("{} spans, {dropped} dropped", starts.values().map(Vec::len).sum::<usize>()),
        format!("in {took:.2?}; {unsure} starts marked unsure"),
    );
    Ok(())
}
