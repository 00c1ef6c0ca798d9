//! The graph method and scopes in graphs, against CUPTI's times for the very same calls.

use super::cupti::Cupti;
use super::workloads::{Launcher, Workload};
use crate::gpu::{Gpu, Result};
use crate::measure::{median, micros, note, verdict};
use cuda_event::{Benchmark, Completion, Measurement, Profiler, StreamExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use support::{Graph, WithGraph};

const IS_CHILD: &str = "CUDA_EVENT_BENCH_CUPTI";
const CALLS_IN_OWN_GRAPH: u32 = 32;

const LARGE_GEMM: Workload = Workload::Gemm { size: 4096 };
const IN_SCOPES: [Workload; 2] = [Workload::SpinMicroseconds(10), Workload::SpinMicroseconds(100)];
/// CUPTI adds code to each block of a kernel, which makes these take longer.
const SLOWED_BY_TRACING: [Workload; 4] = [
    Workload::Elementwise { words: 1 << 20 },
    Workload::Elementwise { words: 1 << 25 },
    Workload::Axpy { floats: 1 << 24 },
    Workload::DotProduct { floats: 1 << 20 },
];
const WORKLOADS: [Workload; 15] = [
    Workload::SpinMicroseconds(0),
    Workload::SpinMicroseconds(2),
    IN_SCOPES[0],
    IN_SCOPES[1],
    Workload::Elementwise { words: 1 << 10 },
    SLOWED_BY_TRACING[0],
    SLOWED_BY_TRACING[1],
    SLOWED_BY_TRACING[2],
    SLOWED_BY_TRACING[3],
    Workload::RowSums { size: 1024 },
    Workload::RowSums { size: 4096 },
    Workload::Gemm { size: 256 },
    Workload::Gemm { size: 512 },
    Workload::Gemm { size: 1024 },
    LARGE_GEMM,
];

/// CUPTI would slow the other sections, so this one has a process of its own.
pub fn run(gpu: &'static Gpu) -> Result {
    if std::env::var_os(IS_CHILD).is_some() {
        return measure_all(gpu);
    }
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.arg("cupti").env(IS_CHILD, "1").stderr(Stdio::inherit()).output()?;
    let text = String::from_utf8(output.stdout)?;
    text.lines().filter(|line| line.contains(" | ")).for_each(|line| println!("{line}"));
    if output.status.success() { Ok(()) } else { Err("the cupti section failed".into()) }
}

/// The large GEMM meets the power limit, and the card's clock takes a while to settle.
fn time_for(workload: Workload) -> Duration {
    Duration::from_millis(if workload == LARGE_GEMM { 1000 } else { 100 })
}

fn benchmark_for(workload: Workload) -> Benchmark {
    Benchmark::new().time_limit(time_for(workload)).noise_limit(0.0)
}

struct Figures {
    graph: Measurement,
    held: Measurement,
    own_graph: Measurement,
    in_scope: Option<f64>,
}

fn measure_all(gpu: &'static Gpu) -> Result {
    let launcher = Launcher::new(gpu)?;
    let ours = WORKLOADS.iter().map(|workload| measure(&launcher, *workload));
    let ours = ours.collect::<Result<Vec<_>>>()?;
    // A spin touches no memory, so what a stream adds to it is the gap between launches.
    let gap = micros(ours[1].held.median()) - micros(ours[1].graph.median());
    note("the gap before each kernel on a held stream, when cold", format!("{gap:.2} µs"));
    let cupti = Cupti::attach()?;
    for (workload, ours) in WORKLOADS.into_iter().zip(&ours) {
        let batch = ours.graph.batch();
        let [warm, cold] =
            [false, true].map(|is_cold| reference(&cupti, &launcher, workload, batch, is_cold));
        let ((mut warm, kernels), (mut cold, _)) = (warm?, cold?);
        if SLOWED_BY_TRACING.contains(&workload) {
            // So the graph method is judged on the traced kernel, which is the one that CUPTI times.
            let benchmark = benchmark_for(workload).with_graph(true);
            let traced = benchmark.run(&launcher.stream, || launcher.launch(workload))?;
            cupti.take_microseconds()?;
            let added = [Measurement::warm_median, Measurement::median]
                .map(|figure| micros(figure(&traced)) - micros(figure(&ours.graph)));
            (warm, cold) = (warm - added[0], cold - added[1]);
            let what = format!("{workload}: what tracing adds, taken off CUPTI's figures below");
            note(what, format!("{:.2} µs warm, {:.2} cold", added[0], added[1]));
        }
        report(workload, ours, warm);
        report_cold(workload, ours, cold, kernels as f64 * gap);
    }
    Ok(())
}

fn measure(launcher: &Launcher, workload: Workload) -> Result<Figures> {
    let (stream, launch) = (&launcher.stream, || launcher.launch(workload));
    let benchmark = benchmark_for(workload);
    let held = benchmark.run(stream, launch)?;
    let graph = benchmark.with_graph(true).run(stream, launch)?;
    let own = Graph::capture(stream, || {
        (0..CALLS_IN_OWN_GRAPH).for_each(|_| launch().unwrap());
        Ok(())
    })?;
    let own_graph = benchmark.repeats(CALLS_IN_OWN_GRAPH).run(stream, || own.launch(stream))?;
    let in_scope = IN_SCOPES.contains(&workload).then(|| in_a_scope(launcher, workload));
    Ok(Figures { graph, held, own_graph, in_scope: in_scope.transpose()? })
}

fn in_a_scope(launcher: &Launcher, workload: Workload) -> Result<f64> {
    let (profiler, stream) = (Profiler::new(), &launcher.stream);
    let track = profiler.track("stream", stream)?;
    let graph = Graph::capture(stream, || {
        (0..64).try_for_each(|_| {
            track.scope("kernel").map(|_scope| launcher.launch(workload).unwrap())
        })
    })?;
    (0..20).try_for_each(|_| graph.launch(stream))?;
    stream.mark()?.wait()?;
    let profile = profiler.snapshot()?;
    Ok(median(&profile.spans().iter().map(|span| micros(span.duration())).collect::<Vec<_>>()))
}

/// Runs batches as the benchmark did, so that the card is as warm. The first half is a warm-up.
/// Returns a call's microseconds, and its number of activities.
fn reference(
    cupti: &Cupti,
    launcher: &Launcher,
    workload: Workload,
    batch: u32,
    is_cold: bool,
) -> Result<(f64, usize)> {
    let (began, mut calls) = (Instant::now(), 0);
    while began.elapsed() < time_for(workload) {
        for _ in 0..batch {
            is_cold.then(|| launcher.overwrite_the_cache()).transpose()?;
            launcher.launch(workload)?;
        }
        launcher.stream.mark()?.wait()?;
        calls += batch as usize;
    }
    let activities = cupti.take_microseconds()?;
    if activities.is_empty() || activities.len() % calls != 0 {
        return Err(format!("CUPTI lost some records of the {workload}").into());
    }
    let measured = activities.chunks(activities.len() / calls).skip(calls / 2);
    let times: Vec<f64> =
        measured.map(|times| times[usize::from(is_cold)..].iter().sum()).collect();
    let means =
        times.chunks(batch as usize).map(|times| times.iter().sum::<f64>() / times.len() as f64);
    Ok((median(&means.collect::<Vec<_>>()), activities.len() / calls))
}

fn report_cold(workload: Workload, ours: &Figures, cupti: f64, gaps: f64) {
    let [graph, held] = [&ours.graph, &ours.held].map(|it| micros(it.median()));
    let allowed = f64::max(0.3, 0.06 * cupti);
    verdict(
        (graph - cupti).abs() <= allowed,
        format!("cold as a graph, {workload}: within 0.3 µs or 6% of CUPTI"),
        format!("{graph:.2} µs"),
        format!("CUPTI {cupti:.2}"),
    );
    verdict(
        (held - gaps - cupti).abs() <= allowed,
        format!("cold and held, {workload}: the same, less the gap before each kernel"),
        format!("{held:.2} µs, or {:.2} less its gaps", held - gaps),
        format!("CUPTI {cupti:.2}"),
    );
}

fn report(workload: Workload, ours: &Figures, cupti: f64) {
    let (allowed, wording) = match workload {
        LARGE_GEMM => (0.05 * cupti, "5%"),
        _ => (f64::max(0.3, 0.01 * cupti), "0.3 µs or 1%"),
    };
    let [graph, held, own] =
        [&ours.graph, &ours.held, &ours.own_graph].map(|it| micros(it.warm_median()));
    let met = (graph - cupti).abs() <= allowed;
    verdict(
        met,
        format!("graph method, {workload}: within {wording} of CUPTI"),
        format!("{graph:.2} µs"),
        format!("CUPTI {cupti:.2}, held {held:.2}, own graph of {CALLS_IN_OWN_GRAPH} {own:.2}"),
    );
    ours.graph.warnings().iter().for_each(|warning| note(workload, warning));
    if let Some(in_scope) = ours.in_scope {
        verdict(
            (in_scope - cupti).abs() <= 1.0,
            format!("{workload} in a scope in a graph: within 1 µs of CUPTI"),
            format!("{in_scope:.2} µs"),
            format!("CUPTI {cupti:.2}"),
        );
    }
}
