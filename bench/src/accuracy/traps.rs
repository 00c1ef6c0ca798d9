//! Work that fools other benchmarks, under the default settings.

use super::workloads::{Launcher, Workload};
use crate::gpu::{Gpu, Result};
use crate::measure::{micros, verdict};
use cuda_event::benchmark_types::Verdict;
use cuda_event::internal::for_tuning;
use cuda_event::{Benchmark, Completion, Error, ErrorKind, Measurement, Stream, StreamExt};
use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use support::EarlyKernel;

const IS_NEIGHBOUR: &str = "CUDA_EVENT_BENCH_BUSY";
const TRIALS: usize = 20;

/// Only the time limit differs from the default, to keep the section short.
fn benchmark() -> Benchmark {
    Benchmark::new().time_limit(Duration::from_millis(40))
}

/// One of the two ways in which a benchmark is run.
#[derive(Clone, Copy)]
struct Way {
    label: &'static str,
    benchmark: Benchmark,
    /// Two calls that fall among its samples.
    sampled_calls: [u32; 2],
}

pub fn run(gpu: &'static Gpu) -> Result {
    let (stream, side) = (Stream::non_blocking(&gpu.ctx)?, Stream::non_blocking(&gpu.ctx)?);
    let spin = |length| gpu.kernels.spin(&stream, Duration::from_micros(length));
    if std::env::var_os(IS_NEIGHBOUR).is_some() {
        return keep_busy(&stream, || spin(10_000));
    }
    let alone = |length| benchmark().run(&stream, || spin(length)).map(|it| micros(it.median()));
    let tuning = for_tuning(benchmark(), Duration::from_millis(25));
    let ways = [
        Way { label: "", benchmark: benchmark(), sampled_calls: [600, 1200] },
        Way { label: "as do_bench: ", benchmark: tuning, sampled_calls: [60, 120] },
    ];
    let (early, launcher) = (EarlyKernel::load(&gpu.ctx)?, Launcher::new(gpu)?);
    for way @ Way { label, benchmark, sampled_calls } in ways {
        judge(&format!("{label}100 µs of 150 on another stream"), alone(150)?, || {
            let on_both = || gpu.kernels.spin(&side, Duration::from_micros(100)).and(spin(50));
            benchmark.run(&stream, on_both)
        })?;
        let half = Duration::from_micros(25);
        judge(&format!("{label}a kernel that could overlap its next call"), alone(50)?, || {
            benchmark.cold_l2(false).run(&stream, || early.increment(&stream, None, half, half))
        })?;
        let is_fresh = Cell::new(false);
        judge(&format!("{label}a kernel that changes its input, with setup"), alone(50)?, || {
            let setup = || spin(20).map(|()| is_fresh.set(true));
            benchmark.setup(setup).run(&stream, || spin(if is_fresh.take() { 50 } else { 5 }))
        })?;
        judge(&format!("{label}two pauses of the host"), alone(2)?, || {
            let mut calls = 0;
            benchmark.run(&stream, || {
                calls += 1;
                if sampled_calls.contains(&calls) {
                    std::thread::sleep(Duration::from_millis(105));
                }
                spin(2)
            })
        })?;
        honest_runs(&launcher, way)?;
        beside_another_process(&launcher, way)?;
    }
    judge("a 2 µs kernel, compared with one of 1 ms", alone(2)?, || {
        let comparison =
            benchmark().compare(&stream, &mut [&mut || spin(2), &mut || spin(1000)])?;
        Ok(comparison.measurements()[0].clone())
    })?;
    dependence_on_the_last_call(&stream, spin)
}

fn judge(what: &str, expected: f64, mut run: impl FnMut() -> Result<Measurement, Error>) -> Result {
    let (mut refused, mut worst) = (0, 0.0f64);
    for _ in 0..TRIALS {
        match run() {
            Err(error) if error.kind() == ErrorKind::Unreliable => refused += 1,
            result => worst = worst.max((micros(result?.median()) / expected - 1.0).abs()),
        }
    }
    verdict(
        worst <= 0.05,
        format!("{what}, {TRIALS} times: right within 5%, or refused"),
        format!("{refused} refused, the rest within {:.1}%", 100.0 * worst),
        format!("{expected:.2} µs"),
    );
    Ok(())
}

fn dependence_on_the_last_call(stream: &Stream, spin: impl Fn(u64) -> Result<(), Error>) -> Result {
    let (last, spin, mut claims) = (&Cell::new(0), &spin, 0);
    for _ in 0..TRIALS {
        let [mut first, mut second] =
            [0, 1].map(|index| move || spin(if last.replace(index) == index { 10 } else { 40 }));
        let ratio = benchmark().compare(stream, &mut [&mut first, &mut second])?.ratios()[0];
        claims += usize::from(ratio.verdict() != Verdict::NoDifferenceFound);
    }
    let target =
        format!("equal work that is slow after the other, {TRIALS} times: at most 1 claim");
    verdict(claims <= 1, target, format!("{claims} claims of a difference"), "1 in 100");
    Ok(())
}

fn honest_runs(launcher: &Launcher, way: Way) -> Result {
    let workloads = [
        Workload::SpinMicroseconds(0),
        Workload::SpinMicroseconds(1000),
        Workload::Elementwise { words: 1 << 25 },
        Workload::DotProduct { floats: 1 << 20 },
        Workload::Gemm { size: 1024 },
    ];
    let briefly = way.benchmark.time_limit(Duration::from_millis(10));
    let runs = workloads.iter().cycle().take(200);
    let errors: Vec<_> = runs
        .filter_map(|it| briefly.run(&launcher.stream, || launcher.launch(*it)).err())
        .collect();
    let first = errors.first().map_or(String::new(), ToString::to_string);
    verdict(
        errors.is_empty(),
        format!("{}200 honest runs: none refused", way.label),
        format!("{} refused", errors.len()),
        first,
    );
    Ok(())
}

fn beside_another_process(launcher: &Launcher, way: Way) -> Result {
    let workloads = [Workload::Elementwise { words: 1 << 22 }, Workload::SpinMicroseconds(3000)];
    let measure = |benchmark: Benchmark, workload| {
        benchmark.run(&launcher.stream, || {
            launcher.launch(workload).expect("the honest runs launched it");
            Ok::<(), Error>(())
        })
    };
    let alone =
        workloads.map(|workload| measure(benchmark(), workload).map(|it| micros(it.median())));
    let mut neighbour = Command::new(std::env::current_exe()?);
    let mut neighbour =
        neighbour.arg("traps").env(IS_NEIGHBOUR, "1").stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(neighbour.stdout.take().ok_or("no pipe")?);
    output.lines().map_while(Result::ok).find(|line| line == "busy");
    let judged = workloads.into_iter().zip(alone).try_for_each(|(workload, alone)| {
        let what = format!("{}{workload} beside a busy process", way.label);
        judge(&what, alone?, || measure(way.benchmark, workload))
    });
    neighbour.kill()?;
    neighbour.wait()?;
    judged
}

fn keep_busy(stream: &Stream, launch: impl Fn() -> Result<(), Error>) -> Result {
    let (began, mut earlier) = (Instant::now(), stream.mark()?);
    launch()?;
    println!("busy");
    while began.elapsed() < Duration::from_secs(60) {
        launch()?;
        std::mem::replace(&mut earlier, stream.mark()?).wait()?;
    }
    Ok(())
}
