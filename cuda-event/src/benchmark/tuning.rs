//! The benchmark as an autotuner needs it: one figure for each of many kernels, as soon as it is sure.
//!
//! It makes every check that a plain run makes. It leaves out the warm figure, takes shorter
//! batches, and ends its warm-up and its sampling on evidence, where a plain run waits for a time.

use super::measurement::{Measurement, Method};
use super::ratio::MIN_ROUNDS;
use std::time::Duration;

pub(crate) const BATCH_SECONDS: f64 = 1.5e-3;
/// Fewer calls could not take each place in the cycle of launches equally often.
pub(crate) const MAX_BATCH: u32 = 16;
/// A closure that outlasts each of these holds in a row waits for the device. A pause of the host
/// would have to strike every one.
pub(crate) const TRIAL_HOLDS: [Duration; 3] =
    [Duration::from_millis(1), Duration::from_millis(4), Duration::from_millis(16)];

/// The median's 99% interval may be this share of it wide, which keeps apart kernels that differ by it.
const WIDTH: f64 = 0.02;
/// A small kernel's cold figure moves by about this many seconds from run to run anyway.
const MIN_WIDTH: f64 = 0.3e-6;
/// The same for a figure that includes the host's delays.
const MIN_WIDTH_UNHELD: f64 = 2e-6;

/// Returns whether the median is known well enough to choose by.
///
/// The first interval runs from the shortest sample to the longest, so a figure that still drifts
/// does not pass. On a shared device a few samples could all be disturbed alike, so none is enough.
pub(crate) fn is_settled(result: &mut Measurement) -> bool {
    let count = result.samples();
    // Looking ever less often keeps the cost of sorting in step with the sampling.
    let is_time_to_look =
        count >= MIN_ROUNDS && count % count.next_power_of_two().div_ceil(16) == 0;
    if !is_time_to_look || result.other_work.is_shared() {
        return false;
    }
    let (low, high) = result.sorted().interval();
    let least = if result.method() == Method::Unheld { MIN_WIDTH_UNHELD } else { MIN_WIDTH };
    high - low <= least.max(WIDTH * low)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::benchmark::batch::Sample;
    use crate::benchmark::sampler::Cache;

    /// Returns how many samples were taken, and their median, if 200 were enough.
    fn settle(turn: Option<f64>, mut micros: impl FnMut(u32) -> f64) -> Option<(usize, f64)> {
        let mut result = Measurement::new(Default::default(), Default::default());
        result.restart(Method::Held, 1, Cache::Cold);
        result.other_work.turn = turn;
        (0..200).find_map(|index| {
            let device = micros(index) / 1e6;
            result.add(Sample { device, reference: 0.0, host: 0.0, queuing: 0.0, clock_mhz: None });
            is_settled(&mut result).then(|| (result.samples(), result.median().as_secs_f64() * 1e6))
        })
    }

    #[test]
    fn quiet_work_takes_eight_samples_and_one_outlier_costs_four_more() {
        let count = |first| settle(None, |index| if index == 0 { first } else { 50.0 }).unwrap().0;
        assert_eq!([count(50.0), count(500.0)], [8, 12]);
    }

    #[test]
    fn work_that_drifts_or_shares_the_device_never_settles() {
        assert_eq!(settle(None, |index| 100.0 * 0.99f64.powf(index.into())), None);
        assert_eq!(settle(Some(2e-3), |_| 50.0), None);
    }

    #[test]
    fn a_slow_start_does_not_count() {
        let (_, median) = settle(None, |index| if index < 7 { 80.0 } else { 50.0 }).unwrap();
        assert!((median - 50.0).abs() < 0.01);
    }

    #[test]
    fn stopping_early_keeps_noisy_work_within_the_width() {
        let mut random = fastrand::Rng::with_seed(1);
        for spread in [1.0, 3.0, 6.0] {
            let mut noise = || (0..4).map(|_| random.f64() - 0.5).sum::<f64>() / 2.0;
            for _ in 0..200 {
                let (_, median) = settle(None, |_| 100.0 + spread * noise()).unwrap();
                assert!((median - 100.0).abs() <= 100.0 * WIDTH, "{median} with {spread}");
            }
        }
    }
}
