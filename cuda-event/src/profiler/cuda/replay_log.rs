//! The log that scopes in graphs write to. The device writes it, and any number of readers read it
//! without a driver call.
//!
//! A context has one log, for as long as it lives. Nobody tells us when a graph is cloned or
//! destroyed, so nothing that one uses is ever freed. The log's mapped memory holds a ring of
//! entries, then each slot's count of runs, then a word for readings of the device's clock.
//!
//! Our kernels run only inside graphs. One that is launched plainly on a second stream can lengthen
//! the gaps between the kernels of every graph in the context, for good.

use super::calibration::{Calibration, ENTRIES_PER_ROUND, ROUNDS};
use super::replay_slots::{SLOTS, Site, Slots};
use super::ring::{RING_WORDS, Ring, tag};
use crate::cuda::driver::device_attribute;
use crate::cuda::graph::OwnGraph;
use crate::cuda::kernels::{KernelStart, Module};
use crate::cuda::{AsStream, BorrowedStream, Context, Stream, StreamExt};
use crate::error::{ErrorKind, Result};
use crate::os::lock::unpoisoned;
use crate::sys::{CUdevice_attribute, CUdeviceptr};
use crate::wait::Completion;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

const CLOCK_WORD: usize = RING_WORDS + SLOTS;
/// Hopper has programmatic dependent launch, and CUDA 12.3 can capture it.
const EARLY_START_FROM_MAJOR: u32 = 9;
const EARLY_START_FROM_DRIVER: i32 = 12_030;
/// If the calibration's scopes are stuck behind other work for longer, they are read later.
const CALIBRATION_WAIT: Duration = Duration::from_millis(50);

pub struct ReplayLog {
    module: Module<3>,
    stamps_start: KernelStart,
    slots: Mutex<Slots>,
    /// The site of the calibration's scopes, once they have been launched.
    calibration_site: OnceLock<Site>,
    calibration: OnceLock<Calibration>,
}

impl ReplayLog {
    /// The first call in a context loads the kernels, which can wait for the device.
    pub fn of(context: &Context) -> Result<Arc<Self>> {
        context.state().extras.get_or_try_init(|| {
            let stamps_start = earliest_start(context)?;
            let mut ptx = include_str!("kernels.ptx").to_owned();
            if stamps_start == KernelStart::Early {
                ptx = ptx.replace(".target sm_50", ".target sm_90").replace("//sm_90 ", "");
            }
            let names = [c"log_entry", c"read_clock", c"count_cycles"];
            let bytes = (CLOCK_WORD + 1) * size_of::<u64>();
            Ok(Self {
                module: Module::load(context, &ptx, names, bytes)?,
                stamps_start,
                slots: Mutex::default(),
                calibration_site: OnceLock::new(),
                calibration: OnceLock::new(),
            })
        })
    }

    /// Captures a kernel that appends an entry to its context's log, each time that it runs.
    pub fn queue_entry(stream: BorrowedStream<'_>, site: Site, is_end: bool) -> Result<()> {
        let log = Self::of(&stream.context()?)?;
        let [log_entry, ..] = &log.module.kernels;
        let addresses = &mut [log.address(0), log.address(RING_WORDS + usize::from(site.slot))];
        // SAFETY: the log is the stream's context's, and stays mapped for as long as that lives.
        unsafe { log_entry.launch(stream, log.stamps_start, addresses, Some(tag(site, is_end))) }
    }

    /// Captures a kernel that updates the [`clock`](Self::clock) of its context's log.
    pub fn queue_clock_reading(stream: BorrowedStream<'_>) -> Result<()> {
        let log = Self::of(&stream.context()?)?;
        let [_, read_clock, _] = &log.module.kernels;
        let start = KernelStart::AfterEarlierWork;
        // SAFETY: as in `queue_entry`.
        unsafe { read_clock.launch(stream, start, &mut [log.address(CLOCK_WORD)], None) }
    }

    /// Replays the scopes that `Calibration` reads, unless that has been done in this context.
    pub fn calibrate(context: &Context) -> Result<()> {
        let log = Self::of(context)?;
        if log.calibration_site.get().is_some() {
            return Ok(());
        }
        let stream = Stream::non_blocking(context)?;
        let site = log.new_site(0);
        let ([.., count_cycles], start) = (&log.module.kernels, KernelStart::AfterEarlierWork);
        // SAFETY: the module is the stream's context's, and the kernel uses no memory.
        let work = || unsafe { count_cycles.launch(stream.as_stream(), start, &mut [], None) };
        let mut graph = OwnGraph::of(stream.as_stream(), || {
            let round: [_; ENTRIES_PER_ROUND] = [(1, false), (0, true), (1, true), (2, true)];
            [round; ROUNDS].into_iter().flatten().try_for_each(|(kernels_before, is_end)| {
                (0..kernels_before).try_for_each(|_| work())?;
                Self::queue_entry(stream.as_stream(), site, is_end)
            })
        })?;
        // SAFETY: its kernels use only the log, which lives as long as the context.
        unsafe { graph.launch(stream.as_stream()) }?;
        log.calibration_site.get_or_init(|| site);
        match stream.mark()?.wait_timeout(CALIBRATION_WAIT) {
            Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error),
            _ => log.calibration(),
        };
        Ok(())
    }

    /// Until those scopes have run, nothing is known, and nothing is taken off a span.
    pub fn calibration(&self) -> Calibration {
        if let (None, Some(site)) = (self.calibration.get(), self.calibration_site.get()) {
            let mut entries = Vec::new();
            self.ring().read(&mut 0, &mut entries);
            entries.retain(|entry| entry.site == *site);
            if entries.len() == ROUNDS * ENTRIES_PER_ROUND {
                self.calibration.get_or_init(|| Calibration::of(&entries));
            }
        }
        self.calibration.get().copied().unwrap_or_default()
    }

    fn address(&self, word: usize) -> CUdeviceptr {
        self.module.pages.on_device() + (word * size_of::<u64>()) as CUdeviceptr
    }

    fn word(&self, word: usize) -> u64 {
        self.module.pages.words::<AtomicU64>()[word].load(Ordering::Acquire)
    }

    pub fn ring(&self) -> Ring<'_> {
        Ring(&self.module.pages.words()[..RING_WORDS])
    }

    pub fn new_site(&self, capture: u64) -> Site {
        unpoisoned(self.slots.lock()).new_site(capture, |slot| self.runs(slot))
    }

    /// Returns whether the site still has its slot.
    pub fn is_current(&self, site: Site) -> bool {
        unpoisoned(self.slots.lock()).is_current(site)
    }

    /// Returns how many runs have ended in a slot. The count wraps.
    pub fn runs(&self, slot: u16) -> u32 {
        self.word(RING_WORDS + usize::from(slot)) as u32
    }

    /// Returns the latest reading of the entries' clock.
    pub fn clock(&self) -> u64 {
        self.word(CLOCK_WORD)
    }
}

fn earliest_start(context: &Context) -> Result<KernelStart> {
    let _entered = context.enter()?;
    let major = device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let mut driver = 0;
    // SAFETY: the pointer is to a local.
    unsafe { driver!(cuDriverGetVersion(&mut driver)) }?;
    let is_early = major >= EARLY_START_FROM_MAJOR && driver >= EARLY_START_FROM_DRIVER;
    Ok(if is_early { KernelStart::Early } else { KernelStart::AfterEarlierWork })
}
