//! What a stream can be given to do, how long it takes, and what it does when it ends.

use crate::clock_kernels::ClockKernel;
use crate::shared_counters::SharedCounters;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

/// Stream time, in nanoseconds, as the H100 spends it.
pub const LAUNCH_TIME: u64 = 1800;
pub const TIMESTAMP_TIME: u64 = 1250;
pub const FAULT_WINDOW: u64 = 2_000_000;
pub const COPY_TIME: u64 = 20 * LAUNCH_TIME;
/// The part of `LAUNCH_TIME` that a graph does not spend.
const LAUNCH_GAP: u64 = 1000;
const CLOCK_KERNEL_TIME: u64 = 900;

pub const PEAK_MHZ: u64 = 1980;

/// When a piece of work finished, once it has.
pub type Point = Arc<OnceLock<u64>>;

pub fn now() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}

#[derive(Clone)]
pub enum Work {
    /// Takes this long, then stores a value if the address is not null.
    Run {
        time: u64,
        address: usize,
        value: u32,
    },
    /// The record of an untimed event, which takes no time and no place in the launch queue.
    Mark,
    Transfer(Vec<Move>),
    Stir {
        address: usize,
        words: usize,
        rounds: u32,
    },
    /// Adds its start and its end to two totals, and copies those to two words.
    Flush {
        time: u64,
        totals: usize,
        words: usize,
    },
    /// Lasts until the word reaches the ticket, or for `limit`.
    Occupy {
        address: usize,
        ticket: u64,
        limit: u64,
    },
    /// In a graph, replay `n` takes that time only if bit `n % 64` of `replays` is set.
    Delay {
        time: u64,
        replays: u64,
        runs: Arc<AtomicU32>,
    },
    /// Stores the round in its own word, and lasts until `count` words at `peers` have reached it.
    Meet {
        own: usize,
        peers: usize,
        count: usize,
        round: u32,
    },
    Clock(ClockKernel),
    /// The driver learns of the fault only after `window`. Until then the kernel seems to run.
    Trap {
        window: u64,
    },
    WaitValue {
        address: usize,
        value: u32,
    },
    WaitValue64 {
        address: usize,
        value: u64,
    },
    WriteValue64 {
        address: usize,
        value: u64,
    },
    Publish(Arc<SharedCounters>, u64),
    WaitShared(Arc<SharedCounters>, u64),
}

impl Work {
    pub fn taking(time: u64) -> Self {
        Self::Run { time, address: 0, value: 0 }
    }

    pub fn places(&self) -> usize {
        (!matches!(self, Self::Mark)).into()
    }

    pub fn in_graph(mut self) -> Self {
        if let Self::Run { time, .. } = &mut self {
            *time = time.saturating_sub(LAUNCH_GAP);
        }
        self
    }
}

pub struct Queued {
    pub work: Work,
    pub after: Vec<Point>,
    pub not_before: u64,
    pub end: Point,
}

fn word(address: usize) -> &'static AtomicU32 {
    // SAFETY: callers of the driver keep mapped memory alive while queued work uses it.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }
}

fn long_word(address: usize) -> &'static AtomicU64 {
    // SAFETY: as for `word`.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

impl Queued {
    /// Returns when the work ended, if it has by `now`.
    pub fn end_by(&self, now: u64) -> Option<u64> {
        let start = self
            .after
            .iter()
            .try_fold(self.not_before, |start, point| Some(start.max(*point.get()?)))?;
        let end = match &self.work {
            Work::Run { time, .. } | Work::Delay { time, .. } | Work::Flush { time, .. } => {
                Some(start + time)
            }
            Work::Transfer(_) => Some(start + COPY_TIME),
            Work::Stir { .. } => Some(start + LAUNCH_TIME),
            &Work::Occupy { address, ticket, limit } => {
                let is_released = long_word(address).load(Ordering::Acquire) >= ticket;
                Some(if is_released { now.clamp(start, start + limit) } else { start + limit })
            }
            Work::Meet { .. } if start > now => None,
            &Work::Meet { own, peers, count, round } => {
                word(own).store(round, Ordering::Release);
                let has_come = |peer| word(peers + 4 * peer).load(Ordering::Acquire) >= round;
                (0..count).all(has_come).then_some(now)
            }
            Work::Clock(_) => Some(start + CLOCK_KERNEL_TIME),
            Work::Trap { window } => Some(start + window),
            Work::Mark | Work::Publish(..) | Work::WriteValue64 { .. } => Some(start),
            &Work::WaitValue { address, value } => {
                (word(address).load(Ordering::Acquire).wrapping_sub(value) as i32 >= 0)
                    .then_some(now)
            }
            &Work::WaitValue64 { address, value } => {
                (long_word(address).load(Ordering::Acquire).wrapping_sub(value) as i64 >= 0)
                    .then_some(now)
            }
            Work::WaitShared(counters, record) => counters.has_completed(*record).then_some(now),
        };
        end.filter(|end| *end <= now)
    }

    pub fn finish(self, end: u64) {
        match self.work {
            Work::Run { address: address @ 1.., value, .. } => {
                word(address).store(value, Ordering::Release)
            }
            Work::WriteValue64 { address, value } => {
                long_word(address).store(value, Ordering::Release)
            }
            Work::Transfer(moves) => moves.iter().for_each(Move::run),
            Work::Stir { address, words, rounds } => {
                for word in (0..words).map(|index| word(address + 4 * index)) {
                    let stir = |x: u32, _| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d).wrapping_add(1);
                    word.store(
                        (0..rounds).fold(word.load(Ordering::Acquire), stir),
                        Ordering::Release,
                    );
                }
            }
            Work::Flush { time, totals, words } => {
                for (offset, moment) in [(0, end - time), (8, end)] {
                    let earlier = long_word(totals + offset).fetch_add(moment, Ordering::AcqRel);
                    long_word(words + offset)
                        .store(earlier.wrapping_add(moment), Ordering::Release);
                }
            }
            Work::Clock(kernel) => kernel.run(end),
            Work::Publish(counters, record) => counters.complete(record),
            _ => {}
        }
        self.end.get_or_init(|| end);
    }
}

#[derive(Clone)]
pub enum Move {
    Copy {
        to: usize,
        from: usize,
        bytes: usize,
    },
    /// The driver reads pageable memory before the call returns.
    Staged {
        to: usize,
        data: Arc<[u8]>,
    },
    Fill {
        to: usize,
        pattern: Vec<u8>,
        count: usize,
    },
}

impl Move {
    pub fn run(&self) {
        // SAFETY: the device's side was checked when this was queued, and freeing it waits. Callers
        // of the driver keep the host's side alive.
        unsafe {
            match *self {
                Self::Copy { to, from, bytes } => (to as *mut u8).copy_from(from as _, bytes),
                Self::Staged { to, ref data } => {
                    (to as *mut u8).copy_from(data.as_ptr(), data.len())
                }
                Self::Fill { to, ref pattern, count } => {
                    let data = pattern.repeat(count);
                    (to as *mut u8).copy_from(data.as_ptr(), data.len());
                }
            }
        }
    }
}
