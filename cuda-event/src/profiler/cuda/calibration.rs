//! What the stamps themselves add to a span in a graph, as measured on empty scopes.

use super::ring::LogEntry;

pub const EMPTY_SCOPES: usize = 32;
/// In nanoseconds. An empty scope that reads longer was held up by other work.
const MAX_READING: u64 = 3000;

/// Both are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Calibration {
    /// What an empty scope reads.
    pub overhead: u64,
    /// The step of the device's clock: 32 on Hopper, and about 1,000 before it.
    pub tick: u64,
}

impl Calibration {
    /// Takes the starts and ends of the empty scopes, in turn.
    pub fn of(entries: &[LogEntry]) -> Self {
        Self::of_times(&entries.iter().map(LogEntry::time).collect::<Vec<_>>())
    }

    fn of_times(times: &[u64]) -> Self {
        let length = |pair: &[u64]| pair[1].wrapping_sub(pair[0]);
        let readings: Vec<u64> =
            times.chunks_exact(2).map(length).filter(|reading| *reading <= MAX_READING).collect();
        Self {
            // The mean, since a coarse clock makes each reading either zero or a whole tick.
            overhead: readings.iter().sum::<u64>().checked_div(readings.len() as u64).unwrap_or(0),
            tick: times.windows(2).map(length).fold(0, greatest_common_divisor),
        }
    }
}

fn greatest_common_divisor(first: u64, second: u64) -> u64 {
    if second == 0 { first } else { greatest_common_divisor(second, first % second) }
}

#[test]
fn the_overhead_is_found_on_a_fine_or_a_coarse_clock_despite_a_delay() {
    for tick in [32, 1024] {
        let exact = (0..500).flat_map(|scope| [scope * 2311, scope * 2311 + 480]);
        let mut times: Vec<u64> = exact.map(|time| time / tick * tick).collect();
        *times.last_mut().unwrap() += 1000 * tick;
        let found = Calibration::of_times(&times);
        assert!(found.overhead.abs_diff(480) < 20 && found.tick == tick, "{found:?}");
    }
}
