//! The benchmark's own kernels, which need neither NVML nor privileges.

use crate::cuda::driver::device_attribute;
use crate::cuda::kernels::{KernelStart, Module};
use crate::cuda::{BorrowedStream, StreamExt};
use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::sys::{CUdevice_attribute, CUdeviceptr};
use crate::wait::Completion;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const START: KernelStart = KernelStart::AfterEarlierWork;
const THREADS: u32 = 512;
/// How many bytes one block of `overwrite` writes.
pub const BLOCK_BYTES: usize = 16 * THREADS as usize;

/// The mapped words before those of the flushes, and how many pairs those have.
const SHARED_WORDS: usize = 4;
const FLUSH_PAIRS: usize = 128;

pub struct Kernels<'a> {
    stream: BorrowedStream<'a>,
    loaded: Arc<Loaded>,
    pub peak_mhz: u32,
}

/// A context's benchmarks share the words for results, since they all measure the same device.
/// The first word is the clock's rate, the next two are from `watch_turns`, and the fourth releases
/// `occupy`.
struct Loaded {
    module: Module<4>,
    /// When the latest watch ended, if it lost no time to another process.
    last_alone: Mutex<Option<Instant>>,
}

/// Keeps other kernels off the device until it is dropped, or its limit has passed.
pub struct Occupied<'a> {
    word: &'a AtomicU64,
    ticket: u64,
}

impl Drop for Occupied<'_> {
    fn drop(&mut self) {
        self.word.fetch_max(self.ticket, Ordering::Release);
    }
}

/// How the device was shared with other processes for a while.
pub struct Turns {
    /// The share of the time that they had.
    pub lost: f64,
    /// The most seconds that we had without a break.
    pub longest: f64,
}

impl<'a> Kernels<'a> {
    /// The first one in a context loads the kernels, which can wait for the device.
    pub fn new(stream: BorrowedStream<'a>) -> Result<Self> {
        let context = stream.context()?;
        let _entered = context.enter()?;
        let peak_khz = device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        let loaded = context.state().extras.get_or_try_init(|| {
            let names = [c"measure_clock", c"overwrite", c"watch_turns", c"occupy"];
            let bytes = size_of::<[u64; SHARED_WORDS + 2 * FLUSH_PAIRS]>();
            Module::load(&context, include_str!("kernels.ptx"), names, bytes)
                .map(|module| Loaded { module, last_alone: Mutex::default() })
        })?;
        Ok(Self { stream, loaded, peak_mhz: peak_khz / 1000 })
    }

    /// Queues a measurement of the clock's rate, to notice throttling.
    pub fn measure_clock(&self) -> Result<()> {
        let Module { kernels: [measure_clock, ..], pages } = &self.loaded.module;
        // SAFETY: the module is the stream's context's, and so is the mapped word.
        unsafe { measure_clock.launch(self.stream, START, &mut [pages.on_device()], None) }
    }

    /// Returns what the last measurement of the clock to finish has found.
    pub fn latest_mhz(&self) -> u32 {
        self.word(0) as u32
    }

    /// Queues a kernel that does nothing, which keeps the work after it from overlapping the work
    /// before it.
    pub fn separate(&self) -> Result<()> {
        let [_, overwrite, ..] = &self.loaded.module.kernels;
        // SAFETY: the module is the stream's context's, and with no buffer nothing is written.
        unsafe { overwrite.launch(self.stream, START, &mut [0; 3], None) }
    }

    /// Overwrites the blocks, and leaves its running totals in a pair of mapped words.
    ///
    /// # Safety
    ///
    /// The buffer must have `blocks` times `BLOCK_BYTES` and then two words, until the work has
    /// finished.
    pub unsafe fn overwrite(&self, buffer: CUdeviceptr, blocks: u32, pair: usize) -> Result<()> {
        let Module { kernels: [_, overwrite, ..], pages } = &self.loaded.module;
        let totals = buffer + u64::from(blocks) * BLOCK_BYTES as u64;
        let addresses = &mut [buffer, totals, pages.on_device() + 8 * first_word(pair) as u64];
        // SAFETY: the module and the words are the stream's context's, and the caller vouches for
        // the buffer.
        unsafe { overwrite.launch_grid(self.stream, START, (blocks, THREADS), addresses, None) }
    }

    /// Returns a wrapping count of the nanoseconds that a buffer's flushes had taken, when one last
    /// wrote to this pair.
    pub fn time_overwriting(&self, pair: usize) -> u64 {
        self.word(first_word(pair) + 1).wrapping_sub(self.word(first_word(pair)))
    }

    /// Keeps the device busy for `length`, and waits for that.
    pub fn watch_turns(&self, length: Duration) -> Result<Turns> {
        let Module { kernels: [.., watch_turns, _], pages } = &self.loaded.module;
        let (words, nanos) = (&mut [pages.on_device() + 8], length.as_nanos() as u32);
        // SAFETY: the module is the stream's context's, and so are the two mapped words.
        unsafe { watch_turns.launch(self.stream, START, words, Some(nanos)) }?;
        self.stream.mark()?.wait()?;
        let lost = self.word(1) as f64 / f64::from(nanos);
        *unpoisoned(self.loaded.last_alone.lock()) = (lost == 0.0).then(Instant::now);
        Ok(Turns { lost, longest: self.word(2) as f64 / 1e9 })
    }

    /// Returns when the context's latest watch ended, if it had the device to itself.
    pub fn last_alone(&self) -> Option<Instant> {
        *unpoisoned(self.loaded.last_alone.lock())
    }

    /// Queues a kernel that fills every multiprocessor. `limit` must be under four seconds.
    pub fn occupy(&self, limit: Duration) -> Result<Occupied<'_>> {
        static TICKETS: AtomicU64 = AtomicU64::new(1);
        let Module { kernels: [.., occupy], pages } = &self.loaded.module;
        let _entered = self.stream.enter_context()?;
        let blocks =
            device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                * device_attribute(
                    CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                )?
                .div_ceil(THREADS);
        let ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
        let (parameters, nanos) = (&mut [pages.on_device() + 24, ticket], limit.as_nanos() as u32);
        // SAFETY: the module is the stream's context's, and so is the mapped word.
        unsafe {
            occupy.launch_grid(self.stream, START, (blocks, THREADS), parameters, Some(nanos))
        }?;
        Ok(Occupied { word: &pages.words()[3], ticket })
    }

    fn word(&self, index: usize) -> u64 {
        self.loaded.module.pages.words::<AtomicU64>()[index].load(Ordering::Acquire)
    }
}

fn first_word(pair: usize) -> usize {
    SHARED_WORDS + 2 * (pair % FLUSH_PAIRS)
}
