//! An await beside callbacks, kept values and a thread that is blocked in the driver.

use super::{STEP, await_lateness, one_step, plain_await};
use crate::gpu::{Gpu, Result};
use crate::libraries::runtime;
use crate::measure::{interleaved, verdict};
use crate::observer::Observer;
use cuda_event::{Completion, Event, Marker, Stream, StreamExt, Wait, WaitPolicy};
use cudarc::driver::result::{free_sync, malloc_sync};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

pub fn run(gpu: &'static Gpu) -> Result {
    let (runtime, observer) = (runtime(gpu, 4)?, Arc::new(Observer::start(gpu)?));
    let new_stream = || Arc::new(Stream::non_blocking(&gpu.ctx).unwrap());
    let behind = |ahead: fn(&Stream)| {
        let launch = move |observer: &Observer, stream: &Stream| {
            gpu.kernels.spin(stream, STEP).unwrap();
            ahead(stream);
            observer.launch(stream, Duration::from_micros(20))
        };
        await_lateness(&runtime, &observer, &new_stream(), launch, plain_await)
    };
    let spinning = |marker: Marker| Wait::new().policy(WaitPolicy::Spin).one_async(marker);
    let [alone, kept, called, adaptive, spin] = interleaved(
        3,
        || (),
        [
            &|| behind(|_| ()),
            &|| behind(|stream| stream.keep_alive(vec![0u8; 64]).unwrap()),
            &|| behind(|stream| stream.mark().unwrap().on_complete(drop).unwrap()),
            &|| await_lateness(&runtime, &observer, &new_stream(), one_step, plain_await),
            &|| await_lateness(&runtime, &observer, &new_stream(), one_step, spinning),
        ],
    );
    for (what, late) in [("keep_alive", kept), ("callback", called)] {
        let target = format!("an await behind a {what}: at most 10 µs later");
        verdict(late <= alone + 10.0, target, format!("{late:.1} µs"), format!("alone {alone:.1}"));
    }
    let target = "an async Spin: no later than Adaptive";
    verdict(spin <= adaptive, target, format!("{spin:.1} µs"), format!("Adaptive {adaptive:.1}"));

    let worst = (0..3)
        .map(|_| beside_a_blocked_thread(gpu, &runtime, &observer).unwrap())
        .fold(0.0, f64::max);
    let target = "an await beside a blocked cuMemFree and an event to destroy: at most 1 ms late";
    verdict(worst <= 1000.0, target, format!("{worst:.0} µs, the worst of 3"), "");
    drop(observer);
    [1, 4].into_iter().for_each(|threads| flood(gpu, threads));
    Ok(())
}

fn beside_a_blocked_thread(gpu: &Gpu, runtime: &Runtime, observer: &Observer) -> Result<f64> {
    let [long, short, awaited] = [(); 3].map(|()| Stream::non_blocking(&gpu.ctx).unwrap());
    // SAFETY: the memory is never used.
    let memory = unsafe { malloc_sync(1 << 26) }?;
    gpu.kernels.spin(&long, Duration::from_millis(300))?;
    gpu.kernels.spin(&short, Duration::from_millis(20))?;
    let event = Event::new(&gpu.ctx)?;
    event.record(&short)?;
    event.on_complete(drop)?;
    drop(event);
    let (kernel, marker) = (observer.launch(&awaited, Duration::from_millis(50)), awaited.mark()?);
    let freeing = runtime.spawn_blocking(move || {
        let began = Instant::now();
        // SAFETY: the memory is ours, and is freed once.
        unsafe { free_sync(memory) }.map(|()| began.elapsed())
    });
    runtime.block_on(marker.into_future())?;
    let lateness = observer.lateness(kernel);
    assert!(runtime.block_on(freeing)?? > Duration::from_millis(200), "the free did not block");
    Ok(lateness)
}

/// Adds `keep_alive`s on finished work as fast as `threads` can, and watches how many are held.
fn flood(gpu: &Gpu, threads: usize) {
    const SAMPLES: u32 = 200;
    const LENGTH: Duration = Duration::from_secs(2);
    let (value, end) = (Arc::new(()), Instant::now() + LENGTH);
    let add_until_the_end = || {
        let stream = Stream::non_blocking(&gpu.ctx).unwrap();
        let running = std::iter::from_fn(|| (Instant::now() < end).then_some(()));
        running.map(|()| stream.keep_alive(value.clone()).unwrap()).count()
    };
    let (added, [first, second]) = std::thread::scope(|scope| {
        let adding: Vec<_> = (0..threads).map(|_| scope.spawn(add_until_the_end)).collect();
        let sample = |_| {
            std::thread::sleep(LENGTH / SAMPLES);
            Arc::strong_count(&value) - 1
        };
        let peaks = [(); 2].map(|()| (0..SAMPLES / 2).map(sample).max().unwrap());
        (adding.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), peaks)
    });
    // A backlog that grew steadily would hold far more than a hundredth of all that was added.
    verdict(
        second <= first.max(added / 100),
        format!("keep_alive flat out on {threads} of the threads: the backlog stays flat"),
        format!("at most {first} in the first second and {second} in the next"),
        format!("{:.0} added a second", added as f64 / LENGTH.as_secs_f64()),
    );
}
