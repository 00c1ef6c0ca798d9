//! Awaiting under tokio, each library in its own way.

use crate::gpu::{Gpu, Result};
use cuda_async::device_future::DeviceFuture;
use cuda_async::device_operation::{ExecutionContext, value, with_context};
use cuda_event::{AsStream, BorrowedStream, Stream, StreamExt, Timeline};
use cudarc::driver::sys::CUevent_flags;
use std::sync::{Arc, Mutex};
use tokio::runtime::{Builder, Runtime};

pub const NAMES: [&str; 4] =
    ["cuda-event await", "cuda-async", "cudarc + spawn_blocking", "cust callback"];

/// One library's stream, with the lock that keeps a request's calls together.
pub enum Lane {
    Ours(Mutex<Stream>),
    CudaAsync(Arc<cuda_core::Stream>, Mutex<()>),
    Cudarc(Mutex<Arc<cudarc::driver::CudaStream>>),
    Cust(Mutex<cust::stream::Stream>),
}

impl Lane {
    pub fn new(gpu: &Gpu, library: usize) -> Arc<Self> {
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
    pub async fn request<T: Send>(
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

pub fn runtime(gpu: &'static Gpu, workers: usize) -> Result<Runtime> {
    let runtime = unattached_runtime(gpu, workers)?;
    runtime.block_on(async { cuda_event::tokio::attach() })?;
    Ok(runtime)
}

/// On this one, awaits go through the reactor, as they do on any other executor.
pub fn unattached_runtime(gpu: &'static Gpu, workers: usize) -> Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    Ok(builder
        .worker_threads(workers)
        .enable_all()
        .on_thread_start(|| support::make_current(&gpu.ctx).unwrap())
        .build()?)
}
