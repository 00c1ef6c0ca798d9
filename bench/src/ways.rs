//! The ways in which a loop can wait for each step, behind one interface.

use crate::gpu::{Gpu, Result};
use cuda_event::{Completion, Context, Event, EventFlags, StreamExt};
use cudarc::driver::CudaStream;
use std::sync::Arc;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinHandle;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// `cuEventSynchronize`, which is what the peers' `synchronize` calls.
    Spin,
    BlockingSync,
    Wait,
    /// `wait()` on one event that is recorded again for each step.
    WaitForEvent,
    Await,
    /// `.await` on a runtime that is not attached.
    AwaitThroughReactor,
}

impl Way {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spin => "driver spin",
            Self::BlockingSync => "BLOCKING_SYNC",
            Self::Wait => "cuda-event wait",
            Self::WaitForEvent => "cuda-event wait, reusable Event",
            Self::Await => "cuda-event await",
            Self::AwaitThroughReactor => "cuda-event await, not attached",
        }
    }

    /// Runs a loop as a task if it awaits, and on a thread of its own if it blocks.
    pub fn spawn<T: Send + 'static>(
        self,
        runtime: &Runtime,
        steps: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        if matches!(self, Self::Await | Self::AwaitThroughReactor) {
            runtime.spawn(steps)
        } else {
            runtime.spawn_blocking(|| Handle::current().block_on(steps))
        }
    }
}

/// One way to wait, on another crate's stream as most users' are.
pub struct WaitingStream {
    pub way: Way,
    pub stream: Arc<CudaStream>,
    event: Event,
}

impl WaitingStream {
    pub fn new(gpu: &Gpu, way: Way) -> Result<Arc<Self>> {
        Self::on(gpu.cudarc.new_stream()?, way)
    }

    pub fn on(stream: Arc<CudaStream>, way: Way) -> Result<Arc<Self>> {
        let mut flags = EventFlags::DISABLE_TIMING;
        if way == Way::BlockingSync {
            flags |= EventFlags::BLOCKING_SYNC;
        }
        let event = Event::with_flags(&Context::try_from(stream.context())?, flags)?;
        Ok(Arc::new(Self { way, stream, event }))
    }

    /// Waits for all that has been queued on the stream.
    pub async fn finish(&self, key: Option<u64>) {
        let mark = || key.map_or_else(|| self.stream.mark(), |key| self.stream.mark_keyed(key));
        let record = || self.event.record(&self.stream);
        match self.way {
            Way::Spin | Way::BlockingSync => record().and_then(|()| self.event.synchronize()),
            Way::WaitForEvent => record().and_then(|()| self.event.wait()),
            Way::Wait => mark().unwrap().wait(),
            Way::Await | Way::AwaitThroughReactor => mark().unwrap().await,
        }
        .unwrap();
    }
}
