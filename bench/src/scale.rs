//! Many pending futures, and none.

use crate::gpu::{Gpu, Result};
use crate::measure::{interleaved, median, verdict, watch_our_threads};
use cuda_event::{Stream, StreamExt};
use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

const STREAMS: usize = 8;
const WATCH: Duration = Duration::from_millis(200);

fn heap_bytes() -> f64 {
    // SAFETY: it takes no argument.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as f64
}

/// Returns the nanoseconds for each future, and leaves its bytes and the reactor's CPU in `held`.
fn pend(gpu: &Gpu, count: usize, held: &RefCell<Vec<[f64; 2]>>) -> Result<f64> {
    let streams = [(); STREAMS].map(|()| Stream::non_blocking(&gpu.ctx).unwrap());
    let gates = streams.each_ref().map(|stream| stream.hold(Duration::from_secs(5)).unwrap());
    let (heap, began, mut cx) = (heap_bytes(), Instant::now(), Context::from_waker(Waker::noop()));
    let mut futures = Vec::with_capacity(count);
    for stream in streams.iter().cycle().take(count) {
        let mut future = stream.mark()?.into_future();
        assert!(Pin::new(&mut future).poll(&mut cx).is_pending(), "a held stream took too few");
        futures.push(future);
    }
    let (making, bytes) = (began.elapsed(), heap_bytes() - heap);
    held.borrow_mut()
        .push([bytes / count as f64, 100.0 * watch_our_threads(WATCH).1.div_duration_f64(WATCH)]);
    let began = Instant::now();
    gates.iter().try_for_each(|gate| gate.open())?;
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        for future in futures {
            future.await.unwrap();
        }
    });
    Ok((making + began.elapsed()).as_secs_f64() * 1e9 / count as f64)
}

pub fn run(gpu: &Gpu) -> Result {
    let (few, many) = (RefCell::default(), RefCell::default());
    // The first run of each size has to grow the driver's tables, so its memory is the one reported.
    pend(gpu, 10_000, &few)?;
    pend(gpu, 100_000, &many)?;
    let ([few_bytes, _], [many_bytes, _]) = (few.take()[0], many.take()[0]);
    let [small, large] = interleaved(
        5,
        || (),
        [&|| pend(gpu, 10_000, &few).unwrap(), &|| pend(gpu, 100_000, &many).unwrap()],
    );
    let [few_cpu, many_cpu] =
        [few, many].map(|runs| median(&runs.take().iter().map(|run| run[1]).collect::<Vec<_>>()));
    for (what, unit, large, small) in [
        ("time each", "ns", large, small),
        ("heap each", "bytes", many_bytes, few_bytes),
        ("CPU of polling", "%", many_cpu, few_cpu),
    ] {
        let target = format!("100,000 pending futures, {what}: within 1.5 times that at 10,000");
        verdict(
            large <= 1.5 * small,
            target,
            format!("{large:.1} {unit}"),
            format!("{small:.1} {unit}"),
        );
    }

    // The gates' thread looks once more, at the limit of the last gate that it knew of.
    std::thread::sleep(Duration::from_secs(5));
    let (wake_ups, cpu) = watch_our_threads(Duration::from_secs(1));
    verdict(
        wake_ups == 0 && cpu.is_zero(),
        "nobody waiting: no wake-ups and no CPU",
        format!("{wake_ups} and {cpu:?} in 1 s"),
        "",
    );
    Ok(())
}
