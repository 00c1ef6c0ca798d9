//! What the stamps themselves add to a span in a graph, as measured on scopes of our own.
//!
//! Each round has an empty scope, and then two that share its end's kernel and each other's. Those hold
//! one and two runs of a kernel, so twice the first less the second leaves the stamps' part.

use super::ring::LogEntry;

pub const ROUNDS: usize = 32;
pub const ENTRIES_PER_ROUND: usize = 4;
/// In nanoseconds. A round that gives more was held up by other work.
const MAX_OVERHEAD: i64 = 3000;

/// All are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Calibration {
    /// What a scope reads beyond its work, if its start has a kernel of its own.
    pub overhead: u64,
    /// The same if its start is another's end. That kernel starts later, and so does the work.
    pub overhead_when_shared: u64,
    /// The step of the device's clock: 32 on Hopper, and about 1,000 before it.
    pub tick: u64,
}

impl Calibration {
    pub fn of(entries: &[LogEntry]) -> Self {
        let after = |pair: &[LogEntry]| pair[1].time().wrapping_sub(pair[0].time_as_start()) as i64;
        let rounds = entries.chunks_exact(ENTRIES_PER_ROUND);
        let readings = rounds.map(|round| [0, 1, 2].map(|first| after(&round[first..])));
        Self::of_readings(&readings.collect::<Vec<_>>())
    }

    fn of_readings(rounds: &[[i64; 3]]) -> Self {
        // The mean, since a coarse clock makes each reading a whole number of ticks.
        let mean = |overhead: fn(&[i64; 3]) -> i64| {
            let sound = rounds.iter().map(overhead).filter(|it| it.abs() <= MAX_OVERHEAD);
            let (sum, count) = sound.fold((0, 0), |(sum, count), it| (sum + it, count + 1));
            (sum / count.max(1)).max(0) as u64
        };
        let steps = rounds.as_flattened().iter().map(|reading| reading.unsigned_abs());
        Self {
            overhead: mean(|[empty, ..]| *empty),
            overhead_when_shared: mean(|[_, once, twice]| 2 * once - twice),
            tick: steps.fold(0, greatest_common_divisor),
        }
    }
}

fn greatest_common_divisor(first: u64, second: u64) -> u64 {
    if second == 0 { first } else { greatest_common_divisor(second, first % second) }
}

#[test]
fn the_overheads_are_found_on_a_fine_or_a_coarse_clock_despite_a_delay() {
    for tick in [32, 1024] {
        let mut random = fastrand::Rng::with_seed(1);
        let mut read = |length: i64| (random.i64(0..tick) + length) / tick * tick;
        let mut rounds: Vec<_> = (0..9000).map(|_| [480, 2900, 4900].map(&mut read)).collect();
        rounds[0] = rounds[0].map(|reading| reading + 100_000 * tick);
        let found = Calibration::of_readings(&rounds);
        let errors = [found.overhead.abs_diff(480), found.overhead_when_shared.abs_diff(900)];
        assert!(errors.iter().all(|error| *error < 30) && found.tick == tick as u64, "{found:?}");
    }
}
