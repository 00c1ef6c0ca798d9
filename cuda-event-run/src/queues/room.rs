//! Learns how many operations a stream holds before a launch blocks, and the driver spins.
//!
//! That is about a thousand, but it depends on what they are. So a stream counts as full only at a
//! length at which launches have really been blocking.

use std::time::Duration;

/// No stream is full with fewer operations than this, so shorter queues read no clock.
pub const MIN_FULL_LENGTH: usize = 480;
/// A launch that has room is quicker than this.
const SLOW_LAUNCH: Duration = Duration::from_micros(12);
/// The stream is full if this many of the last 64 launches were slow.
const SLOW_LAUNCHES: u32 = 8;
/// Other work takes a place too, so we stop this far short of the length that blocked.
const MARGIN: usize = 8;

#[derive(Default)]
pub struct Room {
    /// One bit for each recent launch, set if it was slow.
    slow: u64,
    full_length: Option<usize>,
    /// The longest that a launch has had to wait for room.
    longest_wait: Duration,
    /// How many operations had finished when we last found the stream not to be moving.
    stopped_at: Option<u64>,
    /// The number of the operation that was added last while the queue was long.
    last_number: u64,
}

impl Room {
    /// Notes how long the driver took over a launch. Returns true if that shows the stream to be
    /// full: the caller then finds its true length, for [`set_full_length`](Self::set_full_length).
    pub fn note_launch(&mut self, number: u64, took: Duration) -> bool {
        // What we learned of one full stretch says little of the next.
        if number > self.last_number + MIN_FULL_LENGTH as u64 {
            *self = Self::default();
        }
        self.last_number = number;
        self.slow = self.slow << 1 | u64::from(took >= SLOW_LAUNCH);
        self.note_wait(took);
        self.slow.count_ones() >= SLOW_LAUNCHES
    }

    pub fn set_full_length(&mut self, length: usize) {
        self.slow = 0;
        self.full_length = (length >= MIN_FULL_LENGTH).then(|| length - MARGIN);
    }

    pub fn note_wait(&mut self, waited: Duration) {
        self.longest_wait = self.longest_wait.max(waited);
    }

    pub fn note_stop(&mut self, finished: u64) {
        self.stopped_at = Some(finished);
    }

    /// If a launch should sleep, returns how long the stream may stand still before it gives up.
    pub fn patience(&self, finished: u64, length: usize) -> Option<Duration> {
        let is_recent = finished + length as u64 <= self.last_number + MIN_FULL_LENGTH as u64;
        let is_full = is_recent && length >= self.full_length?;
        (is_full && self.stopped_at != Some(finished)).then(|| 2 * self.longest_wait)
    }
}

#[test]
fn a_stream_is_full_only_where_launches_blocked_and_while_it_moves() {
    let (quick, slow) = (Duration::from_micros(3), Duration::from_millis(1));
    let mut room = Room::default();
    for number in 480..1021 {
        assert!(!room.note_launch(number, if number % 50 == 0 { slow } else { quick }));
    }
    assert_eq!(room.patience(0, 1021), None);
    assert!((1021..1029).any(|number| room.note_launch(number, slow)));
    room.set_full_length(1021);
    assert_eq!([room.patience(8, 1000), room.patience(8, 1021)], [None, Some(2 * slow)]);
    room.note_stop(8);
    assert_eq!([room.patience(8, 1021), room.patience(9, 1021)], [None, Some(2 * slow)]);
    assert_eq!(room.patience(5000, 1021), None);
}
