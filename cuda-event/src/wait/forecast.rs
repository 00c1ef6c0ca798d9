//! Finds the lengths that recent work on a stream keeps having.

use std::time::Duration;

pub(super) const SAMPLES: usize = 16;
const MOST_SPIKES: usize = 4;
/// Lengths this close together count as the same.
const SPREAD: Duration = Duration::from_micros(60);

/// What polling knows about a time or a length: it lies between these two.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Bounds<T> {
    pub low: T,
    pub high: T,
}

/// The recurring lengths, shortest first. Empty when there is no pattern.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Forecast {
    spikes: [Bounds<Duration>; MOST_SPIKES],
    count: usize,
    /// The shortest length that belongs to no spike.
    pub stray: Option<Duration>,
}

impl Forecast {
    pub fn from_samples(samples: &mut [Bounds<Duration>]) -> Self {
        samples.sort_unstable_by_key(|sample| sample.high);
        let quorum = samples.len().div_ceil(MOST_SPIKES).max(2);
        let mut forecast = Self::default();
        let mut claimed = [false; SAMPLES];
        for (first, sample) in samples.iter().enumerate() {
            if claimed[first] {
                continue;
            }
            let earlier_claims = claimed;
            let members = (first..samples.len()).filter(|&other| {
                !earlier_claims[other] && samples[other].low <= sample.high + SPREAD
            });
            if members.clone().count() < quorum {
                forecast.stray.get_or_insert(sample.high);
                continue;
            }
            // Only the inner bounds count, so a late wake-up never teaches a later one.
            let mut latest = Duration::ZERO;
            for member in members {
                claimed[member] = true;
                latest = latest.max(samples[member].low);
            }
            forecast.spikes[forecast.count] =
                Bounds { low: latest.min(sample.high), high: latest.max(sample.high) };
            forecast.count += 1;
        }
        let explained = claimed.iter().filter(|claimed| **claimed).count();
        if explained * 4 >= samples.len() * 3 { forecast } else { Self::default() }
    }

    pub fn spikes(&self) -> &[Bounds<Duration>] {
        &self.spikes[..self.count]
    }
}
