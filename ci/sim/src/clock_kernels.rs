//! The kernels of cuda-event's own PTX files, which write the device's clock to host memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// `%globaltimer` does not count from the same moment as anything on the host.
const TIMER_OFFSET: u64 = 1_700_000_000_000_000_000;
const RING_ENTRIES: u64 = 1 << 17;
const IS_END: u32 = 1 << 31;

/// The variables of one loaded module.
#[derive(Default)]
pub struct Variables {
    entries_written: u64,
    runs_ended: HashMap<u16, u32>,
}

#[derive(Clone)]
pub enum ClockKernel {
    LogEntry {
        variables: Arc<Mutex<Variables>>,
        ring: usize,
        runs_word: usize,
        tag: u32,
        /// Instantiating a graph sets this.
        grid: u64,
        /// The step of the clock, in nanoseconds.
        tick: u64,
    },
    ReadClock {
        word: usize,
    },
    MeasureClock {
        word: usize,
        mhz: u64,
    },
    WatchTurns {
        words: usize,
        length: u64,
        turn: Option<u64>,
    },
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
            Self::WatchTurns { words, length, turn } => {
                store(words, turn.map_or(0, |_| length / 2));
                store(words + 8, turn.unwrap_or(length));
            }
            Self::LogEntry { ref variables, ring, runs_word, tag, grid, tick } => {
                let Variables { entries_written, runs_ended } = &mut *variables.lock().unwrap();
                let runs = runs_ended.entry(tag as u16).or_default();
                let (lap, place) =
                    (*entries_written / RING_ENTRIES + 1, *entries_written % RING_ENTRIES);
                let time = time / tick * tick;
                let words = [time, time >> 48 << 32 | u64::from(tag), (*runs).into(), grid];
                for (index, word) in words.into_iter().enumerate() {
                    store(ring + 32 * place as usize + 8 * index, lap << 48 | word << 16 >> 16);
                }
                *entries_written += 1;
                if tag & IS_END != 0 {
                    *runs += 1;
                    store(runs_word, (*runs).into());
                }
            }
        }
    }
}
