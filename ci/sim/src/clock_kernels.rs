//! The kernels of cuda-event's own PTX files, which write the device's clock to host memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// `%globaltimer` does not count from the same moment as anything on the host.
const TIMER_OFFSET: u64 = 1_700_000_000_000_000_000;
const RING_ENTRIES: u64 = 1 << 17;
const IS_END: u32 = 1 << 31;
const IS_ALONE: u32 = 1 << 30;

/// The variables of one loaded module.
#[derive(Default)]
pub struct Variables {
    entries_written: u64,
    sites: HashMap<u16, SiteCounts>,
}

#[derive(Default)]
struct SiteCounts {
    under_way: u32,
    ended: u32,
}

#[derive(Clone)]
pub enum ClockKernel {
    LogEntry { variables: Arc<Mutex<Variables>>, ring: usize, runs_word: usize, tag: u32 },
    ReadClock { word: usize },
    MeasureClock { word: usize, mhz: u64 },
}

fn store(address: usize, value: u64) {
    // SAFETY: callers of the driver keep mapped memory alive while queued work uses it.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }.store(value, Ordering::Release);
}

impl ClockKernel {
    pub fn run(&self, time: u64) {
        let time = time + TIMER_OFFSET;
        match *self {
            Self::ReadClock { word } => store(word, time),
            Self::MeasureClock { word, mhz } => store(word, mhz),
            Self::LogEntry { ref variables, ring, runs_word, tag } => {
                let Variables { entries_written, sites } = &mut *variables.lock().unwrap();
                let (site, is_end) = (sites.entry(tag as u16).or_default(), tag & IS_END != 0);
                let tag = if site.under_way == u32::from(is_end) { tag | IS_ALONE } else { tag };
                let (lap, place) =
                    (*entries_written / RING_ENTRIES + 1, *entries_written % RING_ENTRIES);
                let halves = [time as u32, (time >> 32) as u32, tag, site.ended];
                for (word, half) in halves.into_iter().enumerate() {
                    store(ring + 32 * place as usize + 8 * word, lap << 32 | u64::from(half));
                }
                *entries_written += 1;
                if is_end {
                    (site.under_way, site.ended) = (site.under_way - 1, site.ended + 1);
                    store(runs_word, site.ended.into());
                } else {
                    site.under_way += 1;
                }
            }
        }
    }
}
