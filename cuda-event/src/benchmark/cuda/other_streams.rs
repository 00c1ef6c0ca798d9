//! Measures how long a context's other streams go on after the timed one has finished.
//!
//! A call on a whole context would spoil another thread's capture, and can crash the driver beside
//! one that is beginning. Freeing memory also waits for every stream, and does neither. A small
//! free takes about 3 µs on an idle device, so any longer is the other streams' time.

use super::allocation::Allocation;
use super::kernels::Kernels;
use crate::cuda::driver::{device_attribute, is};
use crate::cuda::{BorrowedStream, StreamExt};
use crate::error::{Error, Result};
use crate::sys::{CUdevice_attribute, CUresult};
use crate::wait::{Completion, Wait, WaitPolicy};
use std::time::{Duration, Instant};

const SMALL: usize = 256;
/// Far longer than a free that waits for nothing.
const TEST_KERNEL: Duration = Duration::from_micros(200);

pub struct OtherStreams<'a> {
    timed_stream: BorrowedStream<'a>,
    /// It keeps the driver's block of small allocations mapped, since unmapping one is slow.
    _neighbour: Allocation<'a>,
    /// The fewest seconds that an allocation has taken, which shows how slow the driver's calls are.
    pub call_time: f64,
}

impl<'a> OtherStreams<'a> {
    pub fn new(timed_stream: BorrowedStream<'a>) -> Result<Self> {
        let _neighbour = Allocation::new(timed_stream, SMALL)?;
        Ok(Self { timed_stream, _neighbour, call_time: f64::MAX })
    }

    /// Whether other processes' kernels can run at the same time as ours, rather than in turns.
    pub fn is_under_mps(&self) -> Result<bool> {
        let _entered = self.timed_stream.enter_context()?;
        match device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED) {
            // A driver from before CUDA 12.3 does not know the question.
            Err(error) if is(&error, CUresult::CUDA_ERROR_INVALID_VALUE) => Ok(false),
            answer => Ok(answer? != 0),
        }
    }

    /// Waits for all earlier work. Returns false if this driver's free does not, as cuda.h allows.
    pub fn wait_for_all(&mut self, kernels: Option<&Kernels<'_>>) -> Result<bool> {
        let memory = self.allocate()?;
        let _running = kernels.map(|kernels| kernels.occupy(TEST_KERNEL)).transpose()?;
        let marker = self.timed_stream.mark()?;
        memory.free()?;
        marker.is_complete()
    }

    /// Returns the seconds from the end of the timed stream's work to the end of all work.
    pub fn overhang<E: From<Error>>(
        &mut self,
        queue: impl FnOnce() -> Result<(), E>,
    ) -> Result<f64, E> {
        let memory = self.allocate()?;
        queue()?;
        Wait::new().policy(WaitPolicy::Spin).one(self.timed_stream.mark()?)?;
        Ok(memory.free()?.as_secs_f64())
    }

    fn allocate(&mut self) -> Result<Allocation<'a>> {
        let began = Instant::now();
        let memory = Allocation::new(self.timed_stream, SMALL)?;
        self.call_time = self.call_time.min(began.elapsed().as_secs_f64());
        Ok(memory)
    }
}
