//! Measures how long a context's other streams go on after the timed one has finished.
//!
//! A call on a whole context would spoil another thread's capture, and can crash the driver beside
//! one that is beginning. Freeing memory also waits for every stream, and does neither. A small
//! free takes about 3 µs on an idle device, so any longer is the other streams' time.

use super::allocation::Allocation;
use super::kernels::Kernels;
use crate::cuda::driver::{Relaxed, device_attribute, is};
use crate::cuda::{BorrowedStream, StreamExt};
use crate::error::{Error, Result};
use crate::sys::{CUdevice_attribute, CUresult};
use crate::wait::Completion;
use std::time::{Duration, Instant};

const SMALL: usize = 256;
/// Far longer than a free that waits for nothing.
const TEST_KERNEL: Duration = Duration::from_micros(200);
const MAX_LATENESS: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Overhang {
    /// Whether the host paused before it looked, so that work may have ended unseen.
    pub was_late: bool,
    pub seconds: f64,
}

impl Overhang {
    pub const UNKNOWN: Self = Self { was_late: true, seconds: f64::MAX };

    /// Prefers one that was on time. Other noise only adds, so it then prefers the shorter.
    pub fn keep_better(&mut self, other: Self) {
        if other < *self {
            *self = other;
        }
    }
}

pub struct OtherStreams<'a> {
    timed_stream: BorrowedStream<'a>,
    /// It keeps the driver's block of small allocations mapped, since unmapping one is slow.
    _neighbour: Allocation<'a>,
    /// The fewest seconds that an allocation has taken, which shows how slow the driver's calls are.
    call_time: f64,
}

impl<'a> OtherStreams<'a> {
    pub fn new(timed_stream: BorrowedStream<'a>) -> Result<Self> {
        let _neighbour = Allocation::new(timed_stream, SMALL)?;
        Ok(Self { timed_stream, _neighbour, call_time: f64::MAX })
    }

    /// Returns the seconds by which a call may vary. Under a sanitizer, every call is slow.
    pub fn slowness(&self) -> f64 {
        2.0 * self.call_time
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

    /// Measures from `delay` after the timed stream's work to the end of all work.
    pub fn overhang<E: From<Error>>(
        &mut self,
        delay: Duration,
        queue: impl FnOnce() -> Result<(), E>,
    ) -> Result<Overhang, E> {
        let memory = self.allocate()?;
        queue()?;
        let mut pending = Instant::now();
        let marker = self.timed_stream.mark()?;
        loop {
            let asked = Instant::now();
            if marker.is_complete()? {
                break;
            }
            pending = asked;
        }
        self.tidy_up()?;
        // A sleep would make the free slower.
        while pending.elapsed() < delay {
            std::hint::spin_loop();
        }
        let began = Instant::now();
        memory.free()?;
        let was_late = began - pending > delay + MAX_LATENESS;
        Ok(Overhang { was_late, seconds: began.elapsed().as_secs_f64() })
    }

    /// The driver and its tools put some work off until the next wait, which must not be the free.
    fn tidy_up(&self) -> Result<()> {
        let _entered = self.timed_stream.enter()?;
        let _relaxed = Relaxed::enter()?;
        // SAFETY: the stream is borrowed from its keeper.
        unsafe { driver!(cuStreamSynchronize(self.timed_stream.as_raw())) }
    }

    fn allocate(&mut self) -> Result<Allocation<'a>> {
        let began = Instant::now();
        let memory = Allocation::new(self.timed_stream, SMALL)?;
        self.call_time = self.call_time.min(began.elapsed().as_secs_f64());
        Ok(memory)
    }
}
