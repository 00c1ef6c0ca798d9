//! The ring of entries in the replay log. The device writes it, and readers never write.
//!
//! An entry is four 64-bit words. The top 16 bits of each are the ring's lap, counted from 1 and
//! wrapping. So a reader can tell an entry that is old, half written or overwritten, and the kernel
//! needs no fence. The low 48 bits hold, in turn: the low part of the time; the rest of the time
//! above a tag; the kernel's own pause above the run's number; and the kernel's grid id.

use super::replay_slots::{GENERATIONS, Site};
use std::sync::atomic::{AtomicU64, Ordering};

const ENTRIES: u64 = 1 << 17;
const ENTRY_WORDS: usize = 4;
pub const RING_WORDS: usize = ENTRIES as usize * ENTRY_WORDS;
const LAP_SHIFT: u32 = 48;
/// Entries' numbers repeat after this many, since their laps do.
const NUMBERS: u64 = ENTRIES << 16;
/// A tag is this flag, an unused bit, 14 bits of the site's generation, and 16 of its slot.
const IS_END: u32 = 1 << 31;

/// One end of one run of a captured scope.
#[derive(Clone, Copy, Debug)]
pub struct LogEntry {
    pub site: Site,
    pub is_end: bool,
    /// How many runs in this slot had ended before.
    pub run: u32,
    /// When its kernel began, and the nanoseconds from then until it let the stream go on.
    reached: u64,
    pause: u16,
    /// Each kernel of each instantiated graph has its own, which is the same at every launch. One
    /// graph's lie close together, and rise along its edges.
    pub grid: u64,
}

impl LogEntry {
    /// Returns the nanoseconds of the device's clock at which its scope starts or ends.
    pub fn time(&self) -> u64 {
        if self.is_end { self.reached } else { self.time_as_start() }
    }

    pub(super) fn time_as_start(&self) -> u64 {
        self.reached + u64::from(self.pause)
    }

    /// Returns the start of a scope that shares this entry's kernel.
    pub fn as_start_of(self, site: Site) -> Self {
        Self { site, is_end: false, ..self }
    }
}

pub fn tag(site: Site, is_end: bool) -> u32 {
    let end_flag = if is_end { IS_END } else { 0 };
    end_flag | u32::from(site.generation) << 16 | u32::from(site.slot)
}

#[derive(Clone, Copy)]
pub struct Ring<'a>(pub &'a [AtomicU64]);

impl Ring<'_> {
    fn word(self, number: u64, word: usize) -> u64 {
        self.0[(number % ENTRIES) as usize * ENTRY_WORDS + word].load(Ordering::Acquire)
    }

    /// Whether anything has been written since entry `next` was the next.
    pub fn has_news(self, next: u64) -> bool {
        laps_ahead(self.word(next, 0), next) >= 0
    }

    /// Returns the number of the entry that will be written next.
    pub fn end(self) -> u64 {
        let lap = self.word(0, 0) >> LAP_SHIFT;
        let last = (0..ENTRIES).rfind(|place| self.word(*place, 0) >> LAP_SHIFT == lap);
        (NUMBERS - ENTRIES + lap * ENTRIES + last.unwrap_or(0) + 1) % NUMBERS
    }

    /// Appends the entries from `next` on, and moves `next` past them. If it meets one that has
    /// been overwritten, it moves `next` to a later one and returns false.
    pub fn read(self, next: &mut u64, entries: &mut Vec<LogEntry>) -> bool {
        for _ in 0..ENTRIES {
            let words: [u64; ENTRY_WORDS] = std::array::from_fn(|word| self.word(*next, word));
            if words.iter().any(|word| laps_ahead(*word, *next) > 0) {
                // The oldest quarter is skipped too, since the device is about to overwrite it.
                let unread = self.end().wrapping_sub(*next) % NUMBERS;
                *next += unread.saturating_sub(ENTRIES * 3 / 4).max(1);
                return false;
            }
            if words.iter().any(|word| laps_ahead(*word, *next) < 0) {
                break;
            }
            let [low, high, run, grid] = words.map(|word| word % (1 << LAP_SHIFT));
            let tag = high as u32;
            entries.push(LogEntry {
                site: Site { slot: tag as u16, generation: (tag >> 16) as u16 % GENERATIONS },
                is_end: tag & IS_END != 0,
                run: run as u32,
                reached: high >> 32 << LAP_SHIFT | low,
                pause: (run >> 32) as u16,
                grid,
            });
            *next += 1;
        }
        true
    }
}

/// Returns how many laps after entry `number` the word was written. It is negative for an old one.
fn laps_ahead(word: u64, number: u64) -> i16 {
    (word >> LAP_SHIFT).wrapping_sub(number / ENTRIES + 1) as i16
}

#[test]
fn entries_are_read_in_order_while_the_laps_wrap() {
    let words: Vec<_> = (0..RING_WORDS).map(|_| AtomicU64::new(0)).collect();
    let ring = Ring(&words);
    assert_eq!((ring.end(), ring.has_news(0)), (0, false));
    let write = |number: u64| {
        let entry = &words[(number % ENTRIES) as usize * ENTRY_WORDS..][..ENTRY_WORDS];
        let word = (number / ENTRIES + 1) << LAP_SHIFT | number;
        entry.iter().for_each(|place| place.store(word, Ordering::Relaxed));
    };
    let first = NUMBERS - ENTRIES - 5;
    (first - ENTRIES..first).for_each(write);
    let (mut next, mut entries) = (ring.end(), Vec::new());
    (first..first + 10).for_each(write);
    assert!(ring.has_news(next) && ring.read(&mut next, &mut entries) && !ring.has_news(next));
    assert!(entries.iter().map(|entry| entry.grid).eq(first..first + 10));

    let last = first + 2 * ENTRIES;
    (first + 10..=last).for_each(write);
    assert!(!ring.read(&mut next, &mut entries) && ring.read(&mut next, &mut entries));
    assert_eq!((entries.last().unwrap().grid, next), (last, last + 1));
}
