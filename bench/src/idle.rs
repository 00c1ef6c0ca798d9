//! How long the GPU idles in a loop that launches a step and waits for it: the loop's period, less
//! the kernel's length. Unlike lateness, that includes a launch that is slow after a sleep.

use crate::gpu::{Gpu, Result};
use crate::libraries::{Lane, NAMES, runtime, unattached_runtime};
use crate::measure::{Tally, micros, note, process_cpu, verdict};
use crate::ways::{WaitingStream, Way};
use fastrand::Rng;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

/// The ways take turns, in this many rounds after one to warm up.
const ROUNDS: usize = 4;
/// The driver's ways learn nothing and vary little, so they run only one step in this many.
const BASELINE_SHARE: usize = 4;

#[derive(Clone, Copy)]
pub struct Step {
    length: Duration,
    key: Option<u64>,
}

pub fn step(micros: u64) -> Step {
    Step { length: Duration::from_micros(micros), key: None }
}

fn keyed(key: u64, micros: u64) -> Step {
    Step { key: Some(key), ..step(micros) }
}

/// What a row's blocking wait and await are held to.
#[derive(Clone, Copy)]
enum Targets {
    Steady,
    Keyed,
    NoPattern,
    Long,
    Short,
}

impl Targets {
    /// The most µs of idle time beyond the spin's, and the most CPU in percent.
    fn for_blocking(self) -> (f64, f64) {
        match self {
            Self::Steady | Self::Keyed => (5.0, 12.0),
            Self::NoPattern => (35.0, 25.0),
            Self::Long => (150.0, 4.0),
            Self::Short => (3.0, 35.0),
        }
    }

    fn judge_await(self, [spin, blocking, ours, reactor, wait]: [&Tally; 5]) {
        let tail_is_like_waits = ours.p99() <= 1.5 * wait.p99();
        let (met, target) = match self {
            Self::Steady | Self::Keyed => (
                ours.median() <= wait.median() + 3.0
                    && ours.cpu_percent() <= wait.cpu_percent() + 4.0
                    && ours.p99() < blocking.median(),
                "wait's idle + 3 µs, its CPU + 4 points, and p99 under BLOCKING_SYNC's median",
            ),
            Self::Short => (
                ours.median() <= spin.median() + 2.0
                    && ours.cpu_percent() <= reactor.cpu_percent() / 2.0,
                "spin + 2 µs, on half the CPU of an await through the reactor",
            ),
            Self::NoPattern => (
                ours.median() <= 1.05 * reactor.median()
                    && ours.cpu_percent() <= 1.05 * reactor.cpu_percent()
                    && tail_is_like_waits,
                "no worse than through the reactor, and p99 within 1.5 times wait's",
            ),
            Self::Long => (
                ours.median() <= spin.median() + 150.0
                    && ours.cpu_percent() <= 4.0
                    && tail_is_like_waits,
                "spin + 150 µs, 4% CPU, and p99 within 1.5 times wait's",
            ),
        };
        let target = format!("{}: {target}", Way::Await.name());
        verdict(met, target, ours, format!("not attached {reactor}"));
        if matches!(self, Self::Steady | Self::Keyed) {
            let extra = reactor.median() - spin.median();
            let target = format!("{}: spin + 10 µs, 12% CPU", Way::AwaitThroughReactor.name());
            let met = extra <= 10.0 && reactor.cpu_percent() <= 12.0;
            verdict(met, target, reactor, format!("spin {extra:+.1}"));
        }
    }
}

struct Row {
    name: &'static str,
    targets: Targets,
    /// Loops that run at once, each on its own stream.
    waiters: usize,
    steps: Vec<Step>,
}

fn row(
    name: &'static str,
    targets: Targets,
    steps_a_round: u64,
    mut next: impl FnMut(&mut Rng, u64) -> Step,
) -> Row {
    let (mut random, count) = (Rng::with_seed(1), steps_a_round * (ROUNDS as u64 + 1));
    Row {
        name,
        targets,
        waiters: 1,
        steps: (0..count).map(|turn| next(&mut random, turn)).collect(),
    }
}

fn rows() -> Vec<Row> {
    let mut batch = 16u64;
    let wander = move |random: &mut Rng, _| {
        batch = batch.saturating_add_signed(random.i64(-1..=1)).clamp(1, 32);
        match random.u8(..25) {
            0 => keyed(0, random.u64(8000..16_000)),
            _ => keyed(batch, 2000 + 100 * batch),
        }
    };
    vec![
        row("steady 2 ms", Targets::Steady, 75, |_, _| step(2000)),
        row("steady 5 ms", Targets::Steady, 50, |_, _| step(5000)),
        row("steady 10 ms", Targets::Steady, 26, |_, _| step(10_000)),
        row("5 ms with 1% noise", Targets::Steady, 50, |random, _| step(random.u64(4950..=5050))),
        row("drift from 3 to 4 ms", Targets::Steady, 50, |_, turn| step(3000 + 4 * turn)),
        Row {
            waiters: 4,
            ..row("steady 3 ms, four waiters", Targets::Steady, 40, |_, _| step(3000))
        },
        row("keys: a dozen lengths", Targets::Keyed, 50, |random, _| {
            let key = random.u64(..12);
            keyed(key, 2000 + 700 * key)
        }),
        row("keys: a wandering batch, some long steps", Targets::Keyed, 75, wander),
        row("no pattern, 2 to 10 ms", Targets::NoPattern, 40, |random, _| {
            step(random.u64(2000..10_000))
        }),
        row("steady 50 ms", Targets::Long, 8, |_, _| step(50_000)),
        row("steady 0.2 ms", Targets::Short, 400, |_, _| step(200)),
    ]
}

/// Starts a loop, which returns the idle µs of each step.
pub type Loop<'a> = Box<dyn Fn(Vec<Step>) -> JoinHandle<Vec<f64>> + 'a>;

/// A loop's first step follows another way's turn, so it is left out.
async fn idle_times<F: Future>(steps: Vec<Step>, run: impl Fn(Step) -> F) -> Vec<f64> {
    let (mut idle, mut last) = (Vec::with_capacity(steps.len()), Instant::now());
    for step in steps {
        run(step).await;
        let now = Instant::now();
        assert!(now - last >= step.length.mul_f64(0.999), "a wait ended early");
        idle.push(micros(now - last) - micros(step.length));
        last = now;
    }
    idle.split_off(1)
}

pub fn looping<'a>(
    gpu: &'static Gpu,
    runtime: &'a Runtime,
    waiter: Arc<WaitingStream>,
) -> Loop<'a> {
    Box::new(move |steps| {
        let (way, waiter) = (waiter.way, waiter.clone());
        way.spawn(runtime, async move {
            let run = |step: Step| {
                gpu.kernels.spin(&waiter.stream, step.length).unwrap();
                waiter.finish(step.key)
            };
            idle_times(steps, run).await
        })
    })
}

fn looping_in_peer<'a>(gpu: &'static Gpu, runtime: &'a Runtime, library: usize) -> Loop<'a> {
    let lane = Lane::new(gpu, library);
    Box::new(move |steps| {
        let lane = lane.clone();
        runtime.spawn(async move {
            let run = |step: Step| {
                lane.request(gpu, false, move |stream| {
                    gpu.kernels.spin(stream, step.length).unwrap()
                })
            };
            idle_times(steps, run).await
        })
    })
}

struct Contender<'a> {
    loops: Vec<Loop<'a>>,
    is_baseline: bool,
}

/// Returns each contender's idle times, and its CPU for each of its loops.
fn race(runtime: &Runtime, steps: &[Step], contenders: &[Contender<'_>]) -> Vec<Tally> {
    let mut tallies: Vec<_> = contenders.iter().map(|_| Tally::default()).collect();
    for (round, steps) in steps.chunks(steps.len() / (ROUNDS + 1)).enumerate() {
        for (Contender { loops, is_baseline }, tally) in contenders.iter().zip(&mut tallies) {
            let count = if *is_baseline { 1 + steps.len() / BASELINE_SHARE } else { steps.len() };
            let block = || {
                let running: Vec<_> =
                    loops.iter().map(|start| start(steps[..count].to_vec())).collect();
                running.into_iter().flat_map(|one| runtime.block_on(one).unwrap()).collect()
            };
            match round {
                0 if *is_baseline => {}
                0 => drop::<Vec<f64>>(block()),
                _ => tally.add(|| process_cpu().as_secs_f64() / loops.len() as f64, block),
            }
        }
    }
    tallies
}

fn contender<'a>(
    gpu: &'static Gpu,
    runtime: &'a Runtime,
    way: Way,
    waiters: usize,
) -> Contender<'a> {
    let loops = (0..waiters).map(|_| looping(gpu, runtime, WaitingStream::new(gpu, way).unwrap()));
    Contender { loops: loops.collect(), is_baseline: matches!(way, Way::Spin | Way::BlockingSync) }
}

pub fn run(gpu: &'static Gpu) -> Result {
    let (runtime, unattached) = (runtime(gpu, 4)?, unattached_runtime(gpu, 4)?);
    for Row { name, targets, waiters, steps } in rows() {
        let mut ways =
            vec![Way::Spin, Way::BlockingSync, Way::Await, Way::AwaitThroughReactor, Way::Wait];
        ways.extend(matches!(targets, Targets::Steady).then_some(Way::WaitForEvent));
        let on_its_runtime = |&way: &Way| {
            let runtime = if way == Way::AwaitThroughReactor { &unattached } else { &runtime };
            contender(gpu, runtime, way, waiters)
        };
        let mut contenders: Vec<_> = ways.iter().map(on_its_runtime).collect();
        let plotted = name == "steady 5 ms";
        if plotted {
            let peer = |library| Contender {
                loops: vec![looping_in_peer(gpu, &runtime, library)],
                is_baseline: true,
            };
            contenders.extend((1..NAMES.len()).map(peer));
        }
        let tallies = race(&runtime, &steps, &contenders);
        let (spin, blocking) = (&tallies[0], &tallies[1]);
        note(name, format!("driver spin {spin}; BLOCKING_SYNC {blocking}"));
        let (most_idle, most_cpu) = targets.for_blocking();
        for (way, ours) in ways.iter().zip(&tallies).skip(4) {
            let extra = ours.median() - spin.median();
            verdict(
                extra <= most_idle
                    && ours.cpu_percent() <= most_cpu
                    && ours.p99() < blocking.median(),
                format!(
                    "{}: spin + {most_idle} µs, {most_cpu}% CPU, p99 under {:.0}",
                    way.name(),
                    blocking.median()
                ),
                ours,
                format!("spin {extra:+.1}"),
            );
        }
        targets.judge_await(std::array::from_fn(|way| &tallies[way]));
        let names = ways.into_iter().map(Way::name).chain(NAMES[1..].iter().copied());
        let left_out = [Way::WaitForEvent, Way::AwaitThroughReactor].map(Way::name);
        for (name, tally) in
            names.zip(&tallies).filter(|(name, _)| plotted && !left_out.contains(name))
        {
            println!("plot | {name} | {:.1} | {:.1}", tally.median(), tally.cpu_percent());
        }
    }
    Ok(())
}
