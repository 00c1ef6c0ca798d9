//! The ratio of two closures' times, and how sure it is.

use std::f64::consts::LN_2;
use std::fmt;

/// The chance that the true ratio is below the interval, and also that it is above.
const TAIL: f64 = 0.005;
/// With fewer rounds, even their whole range is not a 99% interval.
pub(crate) const MIN_ROUNDS: usize = 8;

/// One closure's device time, as a multiple of the first closure's in the same round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    estimate: f64,
    low: f64,
    high: f64,
}

/// How a closure compares with the first, at 99% confidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The whole interval is under 1.
    Faster,
    /// The whole interval is over 1.
    Slower,
    /// The interval includes 1. Its width says how large a difference could have been missed.
    NoDifferenceFound,
}

impl Verdict {
    /// Returns the variant's name, such as "Faster".
    pub fn name(self) -> &'static str {
        match self {
            Self::Faster => "Faster",
            Self::Slower => "Slower",
            Self::NoDifferenceFound => "NoDifferenceFound",
        }
    }
}

impl Ratio {
    /// Takes each round's time and the first closure's, for at least [`MIN_ROUNDS`].
    ///
    /// The interval is the sign test's, which holds however the times are distributed: a round
    /// is as likely to be under the true median as over it.
    pub(crate) fn of(rounds: impl Iterator<Item = (f64, f64)>) -> Self {
        let ratio = |(time, first): (f64, f64)| if time == first { 1.0 } else { time / first };
        let mut ratios: Vec<f64> = rounds.map(ratio).collect();
        ratios.sort_by(f64::total_cmp);
        let last = ratios.len() - 1;
        let outside = rounds_outside(ratios.len());
        Self {
            estimate: ratios[last / 2].midpoint(ratios[last.div_ceil(2)]),
            low: ratios[outside],
            high: ratios[last - outside],
        }
    }

    /// Returns the median of the rounds' ratios.
    pub fn estimate(&self) -> f64 {
        self.estimate
    }

    /// Returns the ends of the 99% confidence interval, low then high.
    pub fn interval(&self) -> (f64, f64) {
        (self.low, self.high)
    }

    /// Returns which side of 1 the interval is on.
    pub fn verdict(&self) -> Verdict {
        if self.high < 1.0 {
            Verdict::Faster
        } else if self.low > 1.0 {
            Verdict::Slower
        } else {
            Verdict::NoDifferenceFound
        }
    }

    pub(crate) fn is_within(&self, share: f64) -> bool {
        self.high - self.low <= share * self.estimate
    }
}

/// Returns the sign test's critical value: the largest k for which at most k of `rounds` fair coins
/// come up heads with a chance of `TAIL` or less.
pub(crate) fn rounds_outside(rounds: usize) -> usize {
    // Logarithms, since 2 to the power of minus `rounds` soon underflows.
    let mut log_chance = -(rounds as f64) * LN_2;
    let mut total = 0.0;
    let mut too_likely = |heads: &usize| {
        total += log_chance.exp();
        log_chance += ((rounds - heads) as f64 / (heads + 1) as f64).ln();
        total > TAIL
    };
    (0..rounds).find(|heads| too_likely(heads)).unwrap_or_default().saturating_sub(1)
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { estimate, low, high } = self;
        write!(f, "{}: {estimate:.4} times (99% interval {low:.4} to {high:.4})", self.verdict())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::NoDifferenceFound => "no difference found",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_the_sign_tests() {
        // The test's critical values at 1%, two-sided.
        assert_eq!([MIN_ROUNDS, 12, 20, 30, 100].map(rounds_outside), [0, 1, 3, 7, 36]);
        assert_eq!(rounds_outside(10_000), 4870);
    }

    #[test]
    fn skewed_noise_seldom_makes_a_difference_or_hides_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noisy = |time: f64| time * (1.0 + 0.002 / random.f64().max(0.001));
        let mut count = |time, verdict| {
            let mut trial = || Ratio::of((0..30).map(|_| (noisy(time), noisy(1.0)))).verdict();
            (0..1000).filter(|_| trial() == verdict).count()
        };
        assert!(count(1.0, Verdict::NoDifferenceFound) >= 985);
        assert!(count(1.02, Verdict::Slower) >= 950 && count(0.98, Verdict::Faster) >= 950);
    }

    #[test]
    fn times_of_zero_are_equal() {
        let ratio = Ratio::of([(0.0, 0.0); MIN_ROUNDS].into_iter());
        assert_eq!((ratio.estimate(), ratio.verdict()), (1.0, Verdict::NoDifferenceFound));
    }
}
