//! Blocking waits, against the driver's BLOCKING_SYNC.

use crate::measure::{note, verdict};
use crate::observer::{Observer, Tally};
use crate::{Gpu, Result};
use cuda_event::{Completion, Event, EventFlags, Stream, StreamExt};
use fastrand::Rng;
use std::collections::VecDeque;
use std::time::Duration;

const ROUNDS: usize = 4;
const WARM_UP: usize = 8;

#[derive(Clone, Copy)]
struct Work {
    name: &'static str,
    waits: usize,
    micros: fn(&mut Rng, usize) -> u64,
    queued_ahead: usize,
    starts_late: bool,
}

const fn work(name: &'static str, waits: usize, micros: fn(&mut Rng, usize) -> u64) -> Work {
    Work { name, waits, micros, queued_ahead: 0, starts_late: false }
}

const STEADY: [Work; 3] = [
    work("steady 1 ms", 800, |_, _| 1000),
    work("steady 5 ms", 300, |_, _| 5000),
    work("steady 50 ms", 100, |_, _| 50_000),
];

const UNSTEADY: [Work; 5] = [
    work("random 1 to 10 ms", 300, |random, _| random.u64(1000..10_000)),
    work("5 ms with 10% jitter", 300, |random, _| random.u64(4500..5500)),
    work("alternating 0.5 and 5 ms", 400, |_, turn| [500, 5000][turn % 2]),
    Work { queued_ahead: 8, ..work("8 kernels of 2 ms queued ahead", 600, |_, _| 2000) },
    Work { starts_late: true, ..work("5 ms, with a wait that starts late", 300, |_, _| 5000) },
];

/// Marks a point in a stream, and returns the way to wait for it.
type Waiter<'a> = &'a dyn Fn(&Stream) -> Box<dyn FnOnce()>;

fn block(
    observer: &Observer,
    stream: &Stream,
    work: Work,
    waiter: Waiter<'_>,
    waits: usize,
    seed: u64,
) -> Vec<f64> {
    let (mut random, mut queued, mut lateness) =
        (Rng::with_seed(seed), VecDeque::new(), Vec::new());
    for turn in 0..waits + work.queued_ahead {
        if turn < waits {
            let kernel =
                observer.launch(stream, Duration::from_micros((work.micros)(&mut random, turn)));
            queued.push_back((kernel, waiter(stream)));
        }
        if work.starts_late {
            std::thread::sleep(Duration::from_micros(random.u64(1000..4000)));
        }
        if let Some((kernel, wait)) =
            (turn >= work.queued_ahead).then(|| queued.pop_front()).flatten()
        {
            wait();
            lateness.push(observer.lateness(kernel));
        }
    }
    lateness
}

fn race<const N: usize>(
    gpu: &Gpu,
    observer: &Observer,
    work: Work,
    waiters: [Waiter<'_>; N],
) -> [Tally; N] {
    let mut lanes =
        waiters.map(|waiter| (Stream::non_blocking(&gpu.ctx).unwrap(), waiter, Tally::default()));
    for (stream, waiter, _) in &lanes {
        block(observer, stream, work, waiter, WARM_UP, 0);
    }
    for seed in 1..=ROUNDS as u64 {
        for (stream, waiter, tally) in &mut lanes {
            observer
                .tally(tally, || block(observer, stream, work, waiter, work.waits / ROUNDS, seed));
        }
    }
    lanes.map(|(.., tally)| tally)
}

pub fn run(gpu: &'static Gpu) -> Result {
    let observer = Observer::start(gpu)?;
    let ours: Waiter<'_> = &|stream| {
        let marker = stream.mark().unwrap();
        Box::new(move || marker.wait().unwrap())
    };
    let driver = |stream: &Stream, flags: EventFlags| -> Box<dyn FnOnce()> {
        // Leaked, so that destroying it does not count as lateness.
        let event = Box::leak(Box::new(
            Event::with_flags(&gpu.ctx, flags | EventFlags::DISABLE_TIMING).unwrap(),
        ));
        event.record(stream).unwrap();
        Box::new(|| event.synchronize().unwrap())
    };
    let blocking: Waiter<'_> = &|stream| driver(stream, EventFlags::BLOCKING_SYNC);

    for (index, work) in STEADY.into_iter().chain(UNSTEADY).enumerate() {
        let [ours, theirs] = race(gpu, &observer, work, [ours, blocking]);
        let (share, most_cpu, target) = if index < STEADY.len() {
            (10.0, theirs.cpu_percent() + 5.0, "a tenth as late, CPU at most 5 points more")
        } else {
            (5.0, 25.0, "a fifth as late, at most 25% CPU")
        };
        let met = ours.median() * share <= theirs.median() && ours.cpu_percent() <= most_cpu;
        verdict(met, format!("{}: {target}", work.name), &ours, format!("BLOCKING_SYNC {theirs}"));
        let (our_tail, their_tail) = (ours.p99(), theirs.p99());
        verdict(
            our_tail <= their_tail,
            format!("{}: p99 no later", work.name),
            format!("{our_tail:.0} µs"),
            format!("BLOCKING_SYNC {their_tail:.0} µs"),
        );
        if index == 1 {
            ours.plot("cuda-event wait");
            theirs.plot("BLOCKING_SYNC");
            let [spin] = race(
                gpu,
                &observer,
                Work { waits: 100, ..work },
                [&|stream| driver(stream, EventFlags::DEFAULT)],
            );
            spin.plot("driver spin (peers' synchronize)");
        }
    }

    let surprising = work("", 160, |_, turn| if turn % 20 == 19 { 500 } else { 5000 });
    let lateness = block(&observer, &Stream::new(&gpu.ctx)?, surprising, ours, surprising.waits, 0);
    let worst = lateness.into_iter().skip(19).step_by(20).fold(0.0, f64::max);
    note("5 ms work that is suddenly 0.5 ms, worst of 8", format!("{worst:.0} µs late"));
    Ok(())
}
