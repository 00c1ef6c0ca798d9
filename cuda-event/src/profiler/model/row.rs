//! The figures of a set of spans, which can be added to and merged.

use super::histogram::Histogram;
use super::path::Path;
use super::span::Span;
use std::time::Duration;

/// This is part of the stored form, so a field that is added needs a default.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "trace", derive(serde::Serialize, serde::Deserialize))]
pub struct Row {
    pub name: String,
    pub on_device: bool,
    pub path: Path,
    pub all: Sum,
    pub min: Duration,
    pub max: Duration,
    pub times: Histogram,
    /// The spans whose host-bound time is known, and the sum of that.
    pub judged: Sum,
    pub host_bound: Duration,
    /// The host's time in the scopes. Replays have none.
    pub on_host: Sum,
    /// Those times again, for a device scope.
    pub host_times: Histogram,
    pub is_sampled: bool,
    /// The spans inside which sampled scopes were timed.
    pub holding_samples: Sum,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "trace", derive(serde::Serialize, serde::Deserialize))]
pub struct Sum {
    pub count: u64,
    pub total: Duration,
}

impl Sum {
    fn add_if(&mut self, is_counted: bool, total: Duration) {
        if is_counted {
            self.merge(Self { count: 1, total });
        }
    }

    fn merge(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.total = self.total.saturating_add(other.total);
    }

    pub fn mean(self) -> Option<Duration> {
        let nanoseconds = self.total.as_nanos().checked_div(self.count.into())?;
        Some(Duration::from_nanos(nanoseconds.try_into().unwrap_or(u64::MAX)))
    }
}

impl Row {
    pub fn empty(name: &str, on_device: bool, path: Path) -> Self {
        Self { name: name.into(), on_device, path, min: Duration::MAX, ..Self::default() }
    }

    pub fn add(&mut self, span: &Span) {
        let time = span.duration;
        self.all.add_if(true, time);
        (self.min, self.max) = (self.min.min(time), self.max.max(time));
        self.times.add(time);
        self.judged.add_if(span.host_bound.is_some(), time);
        self.host_bound = self.host_bound.saturating_add(span.host_bound.unwrap_or_default());
        self.on_host.add_if(!span.replayed, span.host_duration());
        if self.on_device && !span.replayed {
            self.host_times.add(span.host_duration());
        }
        self.is_sampled |= span.ending.is_sampled;
        self.holding_samples.add_if(span.holds_samples, time);
    }

    pub fn merge(&mut self, other: &Self) {
        self.all.merge(other.all);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.times.merge(&other.times);
        self.judged.merge(other.judged);
        self.host_bound = self.host_bound.saturating_add(other.host_bound);
        self.on_host.merge(other.on_host);
        self.host_times.merge(&other.host_times);
        self.is_sampled |= other.is_sampled;
        self.holding_samples.merge(other.holding_samples);
    }

    /// Returns the share of the time that was bound by the host, if that is known for most of it.
    pub fn host_bound_share(&self) -> Option<f64> {
        let is_known = self.judged.count > 0 && self.judged.total >= self.all.total / 2;
        is_known.then(|| share(self.host_bound, self.judged.total))
    }

    pub fn percentile(&self, percent: f64) -> Duration {
        let rank = (percent * self.all.count as f64 / 100.0).ceil() as u64;
        if rank <= 1 || rank >= self.all.count {
            return if rank <= 1 { self.min } else { self.max };
        }
        self.times.at_rank(rank).unwrap_or(self.max).max(self.min).min(self.max)
    }
}

/// Returns a share from 0 to 1.
pub fn share(part: Duration, whole: Duration) -> f64 {
    part.div_duration_f64(whole.max(part).max(Duration::from_nanos(1)))
}

#[test]
fn percentiles_are_within_half_a_percent_of_the_nearest_rank() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in [1, 2, 3, 10, 100, 5000] {
        let nanoseconds = |_| Duration::from_nanos(10f64.powf(3.0 + 8.0 * random.f64()) as u64);
        let mut times: Vec<_> = (0..count).map(nanoseconds).collect();
        let mut halves = [(); 2].map(|()| Row::empty("", true, Path::default()));
        for (index, &duration) in times.iter().enumerate() {
            halves[index % 2].add(&Span { duration, ..Span::for_test("") });
        }
        let [mut row, other] = halves;
        row.merge(&other);
        times.sort();
        for percent in [1, 50, 90, 99, 100] {
            let exact = times[usize::div_ceil(count * percent, 100) - 1];
            assert!(row.percentile(percent as f64).abs_diff(exact) <= exact / 200);
        }
        let ends = [f64::NAN, -1.0, f64::INFINITY].map(|percent| row.percentile(percent));
        assert_eq!(ends, [times[0], times[0], times[count - 1]]);
    }
}
