//! Counts of times, from which percentiles are read.

use std::collections::BTreeMap;
use std::time::Duration;

/// A time is rounded to the middle of those that share this many leading bits, so by under 0.4%.
const KEPT_BITS: u32 = 8;

/// How many times were rounded to each number of nanoseconds.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "trace", derive(serde::Serialize, serde::Deserialize))]
pub struct Histogram(pub BTreeMap<u64, u64>);

impl Histogram {
    pub fn add(&mut self, time: Duration) {
        let nanoseconds = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let width = 1 << (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(KEPT_BITS);
        *self.0.entry(nanoseconds / width * width + width / 2).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        for (&nanoseconds, &count) in &other.0 {
            let own = self.0.entry(nanoseconds).or_default();
            *own = own.saturating_add(count);
        }
    }

    /// Ranks count from 1, which is the shortest time.
    pub fn at_rank(&self, rank: u64) -> Option<Duration> {
        let mut left = rank;
        let (&nanoseconds, _) = self.0.iter().find(|&(_, &count)| {
            left = left.saturating_sub(count);
            left == 0
        })?;
        Some(Duration::from_nanos(nanoseconds))
    }
}
