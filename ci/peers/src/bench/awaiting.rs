//! Awaiting under tokio, each library in its own way.

use crate::measure::{median, micros, note, percentile, process_cpu, verdict};
use crate::observer::{Observer, Tally};
use crate::{Gpu, Result};
use cuda_async::device_future::DeviceFuture;
use cuda_async::device_operation::{ExecutionContext, value, with_context};
use cuda_event::{AsStream, BorrowedStream, Stream, StreamExt, Timeline};
use cudarc::driver::sys::CUevent_flags;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};

const NAMES: [&str; 4] =
    ["cuda-event await", "cuda-async", "cudarc + spawn_blocking", "cust callback"];

/// One library's stream, with the lock that keeps a request's calls together.
enum Lane {
    Ours(Mutex<Stream>),
    CudaAsync(Arc<cuda_core::Stream>, Mutex<()>),
    Cudarc(Mutex<Arc<cudarc::driver::CudaStream>>),
    Cust(Mutex<cust::stream::Stream>),
}

impl Lane {
    fn new(gpu: &Gpu, library: usize) -> Arc<Self> {
        Arc::new(match library {
            0 => Self::Ours(Stream::non_blocking(&gpu.ctx).unwrap().into()),
            1 => Self::CudaAsync(gpu.cuda_core.new_stream().unwrap(), Mutex::default()),
            2 => Self::Cudarc(gpu.cudarc.new_stream().unwrap().into()),
            _ => Self::Cust(
                cust::stream::Stream::new(cust::stream::StreamFlags::NON_BLOCKING, None)
                    .unwrap()
                    .into(),
            ),
        })
    }

    /// Launches and awaits. If `timed`, the launch is between two events whose interval is read.
    async fn request<T: Send>(
        &self,
        gpu: &Gpu,
        timed: bool,
        launch: impl FnOnce(BorrowedStream<'_>) -> T + Send,
    ) -> T {
        match self {
            Self::Ours(stream) if timed => {
                let (output, timing) = stream
                    .lock()
                    .map(|stream| stream.time(|| launch(stream.as_stream())))
                    .unwrap()
                    .unwrap();
                timing.await.map(|_| output).unwrap()
            }
            Self::Ours(stream) => {
                let (output, marker) = stream
                    .lock()
                    .map(|stream| (launch(stream.as_stream()), stream.mark()))
                    .unwrap();
                marker.unwrap().await.map(|()| output).unwrap()
            }
            Self::CudaAsync(stream, lock) => {
                let operation = with_context(|_| {
                    let (_together, stamp) =
                        (lock.lock(), || timed.then(|| stream.record_event(Some(0)).unwrap()));
                    value((stamp(), launch(stream.as_stream()), stamp()))
                });
                let (start, output, end) =
                    DeviceFuture::scheduled(operation, ExecutionContext::new(stream.clone()))
                        .await
                        .unwrap();
                start.zip(end).map(|(start, end)| start.elapsed_ms(&end).unwrap());
                output
            }
            Self::Cudarc(stream) => {
                let (start, output, end) = {
                    let stream = stream.lock().unwrap();
                    let start = timed.then(|| {
                        stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT)).unwrap()
                    });
                    (
                        start,
                        launch(stream.as_stream()),
                        stream.record_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC)).unwrap(),
                    )
                };
                let wait = move || {
                    end.synchronize().map(|()| start.map(|start| start.elapsed_ms(&end).unwrap()))
                };
                tokio::task::spawn_blocking(wait).await.unwrap().map(|_| output).unwrap()
            }
            Self::Cust(stream) => {
                let (sender, called) = tokio::sync::oneshot::channel();
                let (start, output, end) = {
                    let stream = stream.lock().unwrap();
                    let event =
                        || cust::event::Event::new(cust::event::EventFlags::DEFAULT).unwrap();
                    let stamp =
                        || timed.then(event).inspect(|event| event.record(&stream).unwrap());
                    // SAFETY: the stream is in that context, and is locked while it is borrowed.
                    let queued = (
                        stamp(),
                        launch(unsafe {
                            BorrowedStream::from_raw(&gpu.ctx, stream.as_inner().cast())
                        }),
                        stamp(),
                    );
                    stream.add_callback(Box::new(|| _ = sender.send(()))).unwrap();
                    queued
                };
                called.await.unwrap();
                start.zip(end).map(|(start, end)| end.elapsed(&start).unwrap());
                output
            }
        }
    }
}

fn runtime(gpu: &'static Gpu, workers: usize) -> Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    Ok(builder
        .worker_threads(workers)
        .enable_time()
        .on_thread_start(|| support::make_current(&gpu.ctx).unwrap())
        .build()?)
}

pub fn lateness(gpu: &'static Gpu) -> Result {
    let (runtime, observer) = (runtime(gpu, 4)?, Arc::new(Observer::start(gpu)?));
    let block = |runtime: &Runtime, lane: &Arc<Lane>, length: Duration, waits: usize| {
        let (lane, observer) = (lane.clone(), observer.clone());
        let task = runtime.spawn(async move {
            let mut lateness = Vec::new();
            for _ in 0..waits {
                let kernel =
                    lane.request(gpu, false, |stream| observer.launch(stream, length)).await;
                lateness.push(observer.lateness(kernel));
            }
            lateness
        });
        runtime.block_on(task).unwrap()
    };
    let race = |length: Duration| {
        let mut lanes = [0, 1, 2, 3].map(|library| (Lane::new(gpu, library), Tally::default()));
        lanes.iter().for_each(|(lane, _)| drop(block(&runtime, lane, length, 8)));
        for _ in 0..4 {
            lanes.iter_mut().for_each(|(lane, tally)| {
                observer.tally(tally, || block(&runtime, lane, length, 50))
            });
        }
        lanes.map(|(_, tally)| tally)
    };
    let length = Duration::from_millis(5);
    let tallies = race(length);
    let [ours, best, ..] = &tallies;
    let met = ours.median() * 2.0 <= best.median() && ours.cpu_percent() <= 15.0;
    verdict(
        met,
        "await, steady 5 ms: half as late as cuda-async, at most 15% CPU",
        ours,
        format!("cuda-async {best}"),
    );
    tallies.iter().zip(NAMES).for_each(|(tally, name)| tally.plot(name));
    for (tally, name) in race(Duration::from_micros(200)).iter().zip(NAMES) {
        note(format!("await, steady 0.2 ms, {name}"), tally);
    }

    // A neighbour that always has work shares one worker with a future that polls itself.
    let (shared, stop) = (self::runtime(gpu, 1)?, Arc::new(AtomicBool::new(false)));
    let [alone, beside] = [false, true].map(|awaiting| {
        stop.store(false, Relaxed);
        let neighbour = shared.spawn(turns(stop.clone()));
        if awaiting {
            drop(block(&shared, &Lane::new(gpu, 0), length, 60))
        } else {
            std::thread::sleep(60 * length)
        }
        stop.store(true, Relaxed);
        shared.block_on(neighbour).unwrap()
    });
    let describe = |gaps: &[f64]| {
        format!(
            "mean {:.2} µs, p99 {:.2}",
            gaps.iter().sum::<f64>() / gaps.len() as f64,
            percentile(gaps, 99)
        )
    };
    note(
        "a busy task's time between turns",
        format!("alone {}; beside an awaiting task {}", describe(&alone), describe(&beside)),
    );
    Ok(())
}

async fn turns(stop: Arc<AtomicBool>) -> Vec<f64> {
    let mut gaps = Vec::with_capacity(1 << 22);
    while !stop.load(Relaxed) {
        let yielded = Instant::now();
        tokio::task::yield_now().await;
        gaps.push(micros(yielded.elapsed()));
    }
    gaps
}

/// Returns requests a second, and CPU in percent of a core.
fn serve(gpu: &'static Gpu, runtime: &Runtime, library: usize, requests_each: u32) -> [f64; 2] {
    let lanes = [(); 4].map(|()| Lane::new(gpu, library));
    let (began, cpu) = (Instant::now(), process_cpu());
    let client = |lane: Arc<Lane>| async move {
        for _ in 0..requests_each {
            let request = lane
                .request(gpu, true, |stream| gpu.kernels.spin(stream, Duration::from_micros(200)));
            tokio::time::timeout(Duration::from_secs(5), request).await.unwrap().unwrap();
        }
    };
    let clients: Vec<_> =
        lanes.iter().cycle().take(64).map(|lane| runtime.spawn(client(lane.clone()))).collect();
    runtime.block_on(async {
        for client in clients {
            client.await.unwrap();
        }
    });
    let wall = began.elapsed();
    [
        f64::from(64 * requests_each) / wall.as_secs_f64(),
        100.0 * (process_cpu() - cpu).div_duration_f64(wall),
    ]
}

pub fn server(gpu: &'static Gpu) -> Result {
    let runtime = runtime(gpu, 4)?;
    let rounds = [20, 150, 150, 150]
        .map(|requests| [0, 1, 2, 3].map(|library| serve(gpu, &runtime, library, requests)));
    let figure = |library: usize, which: usize| {
        median(&rounds[1..].iter().map(|round| round[library][which]).collect::<Vec<_>>())
    };
    let describe = |library: usize| {
        format!("{} {:.0}/s, {:.0}% CPU", NAMES[library], figure(library, 0), figure(library, 1))
    };
    let best = (1..4).max_by(|a, b| figure(*a, 0).total_cmp(&figure(*b, 0))).unwrap();
    verdict(
        figure(0, 0) >= 0.99 * figure(best, 0) && figure(0, 1) <= 0.6 * figure(best, 1),
        "server: 0.99 of the best peer's rate, at most 0.6 of its CPU",
        describe(0),
        [1, 2, 3].map(describe).join("; "),
    );
    Ok(())
}
