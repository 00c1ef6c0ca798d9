//! More threads in `wait()` than there are cores.

use crate::gpu::{Gpu, Result};
use crate::measure::{micros, percentile, process_cpu, verdict};
use cuda_event::{Completion, Event, EventFlags, Stream, StreamExt};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

const SETTLE: Duration = Duration::from_millis(400);
const WATCH: Duration = Duration::from_millis(1000);

struct Figures {
    steps_a_second: f64,
    cpu_percent: f64,
    /// The p99 of `Event::new` on another thread, in µs.
    creating: f64,
}

fn measure(gpu: &Gpu, threads: usize, streams: &[Stream], length: Duration, ours: bool) -> Figures {
    let (steps, ready) = (AtomicU32::new(0), Barrier::new(threads + 1));
    let work = |stream: &Stream| {
        let flags = EventFlags::BLOCKING_SYNC | EventFlags::DISABLE_TIMING;
        let event = Event::with_flags(&gpu.ctx, flags).unwrap();
        ready.wait();
        // By the clock, because a thread that creates events can starve in the driver until they stop.
        let end = Instant::now() + SETTLE + WATCH;
        while Instant::now() < end {
            gpu.kernels.spin(stream, length).unwrap();
            if ours {
                stream.mark().unwrap().wait().unwrap();
            } else {
                event.record(stream).and_then(|()| event.synchronize()).unwrap();
            }
            steps.fetch_add(1, Relaxed);
        }
    };
    std::thread::scope(|scope| {
        for stream in streams.iter().cycle().take(threads) {
            scope.spawn(|| work(stream));
        }
        ready.wait();
        std::thread::sleep(SETTLE);
        let (began, cpu, before) = (Instant::now(), process_cpu(), steps.load(Relaxed));
        let creating = scope.spawn(move || {
            let time_one = || {
                std::thread::sleep(Duration::from_millis(5));
                let (asked, _event) = (Instant::now(), Event::new(&gpu.ctx).unwrap());
                micros(asked.elapsed())
            };
            std::iter::from_fn(|| (began.elapsed() < WATCH).then(time_one)).collect::<Vec<_>>()
        });
        std::thread::sleep(WATCH);
        let (wall, cpu, steps) =
            (began.elapsed(), process_cpu() - cpu, steps.load(Relaxed) - before);
        Figures {
            steps_a_second: f64::from(steps) / wall.as_secs_f64(),
            cpu_percent: 100.0 * cpu.div_duration_f64(wall),
            creating: percentile(&creating.join().unwrap(), 99),
        }
    })
}

pub fn run(gpu: &'static Gpu) -> Result {
    for (threads, stream_count, micros) in [(256, 256, 5000), (64, 1, 5000), (64, 1, 200)] {
        let streams: Vec<_> =
            (0..stream_count).map(|_| Stream::non_blocking(&gpu.ctx).unwrap()).collect();
        let length = Duration::from_micros(micros);
        let [ours, theirs] =
            [true, false].map(|ours| measure(gpu, threads, &streams, length, ours));
        let describe = |Figures { steps_a_second, cpu_percent, creating }: &Figures| {
            let each = 1e4 * cpu_percent / steps_a_second;
            format!(
                "{steps_a_second:.0} steps/s, {cpu_percent:.0}% CPU ({each:.0} µs a step), Event::new p99 {creating:.0} µs"
            )
        };
        verdict(
            ours.cpu_percent / ours.steps_a_second
                <= 3.0 * theirs.cpu_percent / theirs.steps_a_second
                && ours.steps_a_second >= 0.95 * theirs.steps_a_second
                && ours.creating <= 5000f64.max(2.0 * theirs.creating),
            format!(
                "{threads} threads on {stream_count} of the streams, {length:?} a step: 3 times the \
                 CPU of BLOCKING_SYNC for each step, 0.95 of its rate, Event::new in 5 ms or twice its time"
            ),
            describe(&ours),
            format!("BLOCKING_SYNC {}", describe(&theirs)),
        );
    }
    Ok(())
}
