//! Scopes in graphs.

use super::while_draining;
use crate::measure::{each, interleaved, micros, verdict};
use crate::{Gpu, Result};
use cuda_event::{Benchmark, Completion, Profiler, Stream, StreamExt, Track};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};
use support::Graph;

const SCOPES: u32 = 64;

fn capture(gpu: &Gpu, track: &Track<Stream>, kernel: Duration, scoped: bool) -> Result<Graph> {
    Ok(Graph::capture(track.timeline(), || {
        (0..SCOPES).try_for_each(|layer| {
            let _scope = scoped.then(|| track.scope(format!("layer {layer}"))).transpose()?;
            gpu.kernels.spin(track.timeline(), kernel)
        })
    })?)
}

pub fn cost(gpu: &Gpu) -> Result {
    let profiler = Profiler::new();
    let track = profiler.track("stream", Stream::non_blocking(&gpu.ctx)?)?;
    let (stream, kernel) = (track.timeline(), Duration::from_micros(10));
    let (plain, scoped) =
        (capture(gpu, &track, kernel, false)?, capture(gpu, &track, kernel, true)?);

    let replays = Benchmark::new().repeats(SCOPES).time_limit(Duration::from_secs(1));
    let found = replays
        .compare(stream, &mut [&mut || plain.launch(stream), &mut || scoped.launch(stream)])?;
    let [without, with] = [0, 1].map(|index| micros(found.measurements()[index].median()));
    verdict(
        with - without <= 2.2,
        "a scope in a graph: adds at most 2.2 µs of device time",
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
