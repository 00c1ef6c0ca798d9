//! How late a blocking wait is, beside the driver's BLOCKING_SYNC.

use crate::gpu::{Gpu, Result};
use crate::measure::{Tally, note};
use crate::observer::Observer;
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

const WORK: [Work; 7] = [
    work("steady 1 ms", 200, |_, _| 1000),
    work("steady 5 ms", 100, |_, _| 5000),
    work("random 1 to 10 ms", 100, |random, _| random.u64(1000..10_000)),
    work("5 ms with 10% jitter", 100, |random, _| random.u64(4500..5500)),
    work("alternating 0.5 and 5 ms", 104, |_, turn| [500, 5000][turn % 2]),
    Work { queued_ahead: 8, ..work("8 kernels of 2 ms queued ahead", 200, |_, _| 2000) },
    Work { starts_late: true, ..work("5 ms, with a wait that starts late", 100, |_, _| 5000) },
];

/// Marks a point in a stream, and returns the way to wait for it.
type Marking<'a> = &'a dyn Fn(&Stream) -> Box<dyn FnOnce()>;

fn block(
    observer: &Observer,
    stream: &Stream,
    work: Work,
    marking: Marking<'_>,
    waits: usize,
    seed: u64,
) -> Vec<f64> {
    let (mut random, mut queued, mut lateness) =
        (Rng::with_seed(seed), VecDeque::new(), Vec::new());
    for turn in 0..waits + work.queued_ahead {
        if turn < waits {
            let kernel =
                observer.launch(stream, Duration::from_micros((work.micros)(&mut random, turn)));
            queued.push_back((kernel, marking(stream)));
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
    markings: [Marking<'_>; N],
) -> [Tally; N] {
    let mut lanes = markings
        .map(|marking| (Stream::non_blocking(&gpu.ctx).unwrap(), marking, Tally::default()));
    for (stream, marking, _) in &lanes {
        block(observer, stream, work, marking, WARM_UP, 0);
    }
    for seed in 1..=ROUNDS as u64 {
        for (stream, marking, tally) in &mut lanes {
            observer
                .tally(tally, || block(observer, stream, work, marking, work.waits / ROUNDS, seed));
        }
    }
    lanes.map(|(.., tally)| tally)
}

pub fn run(gpu: &'static Gpu) -> Result {
    let observer = Observer::start(gpu)?;
    let ours: Marking<'_> = &|stream| {
        let marker = stream.mark().unwrap();
        Box::new(move || marker.wait().unwrap())
    };
    let blocking: Marking<'_> = &|stream| {
        let flags = EventFlags::BLOCKING_SYNC | EventFlags::DISABLE_TIMING;
        // Leaked, so that destroying it does not count as lateness.
        let event = Box::leak(Box::new(Event::with_flags(&gpu.ctx, flags).unwrap()));
        event.record(stream).unwrap();
        Box::new(|| event.synchronize().unwrap())
    };
    for work in WORK {
        let [ours, theirs] = race(gpu, &observer, work, [ours, blocking]);
        note(work.name, format!("{ours}; BLOCKING_SYNC {theirs}"));
    }

    let surprising = work("", 160, |_, turn| if turn % 20 == 19 { 500 } else { 5000 });
    let lateness = block(&observer, &Stream::new(&gpu.ctx)?, surprising, ours, surprising.waits, 0);
    let worst = lateness.into_iter().skip(19).step_by(20).fold(0.0, f64::max);
    note("5 ms work that is suddenly 0.5 ms, worst of 8", format!("{worst:.0} µs late"));
    Ok(())
}
