//! Decides when more samples would teach nothing, by nvbench's two criteria and one more.

const MIN_SAMPLES: u32 = 10;
/// The noise is compared with its earlier self each time that the samples have doubled.
const FIRST_COMPARISON: u32 = 256;
const STEADY_WITHIN: f64 = 0.05;
/// With this many samples, the standard error of their mean can be trusted.
const MIN_SAMPLES_FOR_ERROR: u32 = 30;
/// Samples of no work have a mean near zero, so noise is a share of this many seconds at least.
const MIN_SCALE: f64 = 0.5e-6;

/// Why sampling ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The noise fell to its limit.
    Quiet,
    /// The noise stayed above its limit, but it stopped changing, or there were samples enough to
    /// average it away.
    Steady,
    /// The time ran out.
    TimeLimit,
}

/// A running mean and variance (Welford's method).
#[derive(Clone, Default)]
pub(crate) struct Noise {
    count: u32,
    mean: f64,
    squares: f64,
    earlier: f64,
    steady: bool,
}

impl Noise {
    pub fn add(&mut self, sample: f64) {
        self.count = self.count.saturating_add(1);
        let step = sample - self.mean;
        self.mean += step / f64::from(self.count);
        self.squares += step * (sample - self.mean);
        if self.count.is_power_of_two() {
            let now = self.relative();
            self.steady =
                self.count >= FIRST_COMPARISON && (now - self.earlier).abs() <= STEADY_WITHIN * now;
            self.earlier = now;
        }
    }

    /// The standard deviation, as a share of the mean.
    pub fn relative(&self) -> f64 {
        if self.count < 2 {
            return 0.0;
        }
        (self.squares / f64::from(self.count - 1)).sqrt() / self.mean.max(MIN_SCALE)
    }

    pub fn verdict(&self, limit: f64) -> Option<Stop> {
        if self.count >= MIN_SAMPLES && self.relative() <= limit {
            Some(Stop::Quiet)
        } else {
            let error = self.relative() / f64::from(self.count).sqrt();
            let is_averaged_away = self.count >= MIN_SAMPLES_FOR_ERROR && error <= limit / 2.0;
            (self.steady || is_averaged_away).then_some(Stop::Steady)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(samples: impl IntoIterator<Item = f64>) -> Noise {
        let mut noise = Noise::default();
        samples.into_iter().for_each(|sample| noise.add(sample));
        noise
    }

    #[test]
    fn noise_is_the_relative_standard_deviation() {
        assert!((after([9.0, 10.0, 11.0]).relative() - 0.1).abs() < 1e-12);
    }

    #[test]
    fn quiet_work_stops_after_ten_samples() {
        assert_eq!(after([1.0; 9]).verdict(0.005), None);
        assert_eq!(after([1.0; 10]).verdict(0.005), Some(Stop::Quiet));
    }

    #[test]
    fn slight_noise_is_averaged_away() {
        let wavering = |count| after((0..count).map(|index| 1.0 + 0.04 * f64::from(index % 2)));
        assert_eq!(wavering(60).verdict(0.005), None);
        assert_eq!(wavering(64).verdict(0.005), Some(Stop::Steady));
    }

    #[test]
    fn noisy_work_stops_only_once_its_noise_is_steady() {
        let alternating = |count| after((0..count).map(|index| f64::from(1 + index % 2)));
        assert_eq!(alternating(255).verdict(0.005), None);
        assert_eq!(alternating(256).verdict(0.005), Some(Stop::Steady));
        assert_eq!(after((0..1024).map(|index| 1.01f64.powi(index))).verdict(0.005), None);
    }
}
