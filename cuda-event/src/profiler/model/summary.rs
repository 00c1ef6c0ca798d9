//! Totals for each name.

use super::histogram::Histogram;
use super::span::Span;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub const MAX_NAMES: usize = 4096;

/// The totals of the scopes with one name. A nested scope also counts in those around it.
#[derive(Clone, Debug)]
pub struct Summary {
    pub(crate) name: Arc<str>,
    pub(crate) on_device: bool,
    pub(crate) total: Duration,
    pub(crate) count: u64,
    pub(crate) min: Duration,
    pub(crate) max: Duration,
    pub(crate) times: Histogram,
}

impl Summary {
    fn empty(name: Arc<str>, on_device: bool) -> Self {
        let times = Histogram::default();
        let total = Duration::ZERO;
        Self { name, on_device, total, count: 0, min: Duration::MAX, max: Duration::ZERO, times }
    }

    fn add(&mut self, time: Duration) {
        self.count += 1;
        self.total = self.total.saturating_add(time);
        self.min = self.min.min(time);
        self.max = self.max.max(time);
        self.times.add(time);
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.times.merge(&other.times);
    }

    /// Returns the scopes' name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns whether these are device scopes rather than host ones.
    pub fn on_device(&self) -> bool {
        self.on_device
    }

    /// Returns how many there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Returns their total time.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// Returns their mean time.
    pub fn mean(&self) -> Duration {
        self.total.div_f64(self.count as f64)
    }

    /// Returns the shortest time.
    pub fn min(&self) -> Duration {
        self.min
    }

    /// Returns the longest time.
    pub fn max(&self) -> Duration {
        self.max
    }

    /// Returns a time by nearest rank, to within 0.5%. `percent` is clamped to 0 to 100.
    pub fn percentile(&self, percent: f64) -> Duration {
        let rank = (percent * self.count as f64 / 100.0).ceil() as u64;
        if rank <= 1 || rank >= self.count {
            return if rank <= 1 { self.min } else { self.max };
        }
        self.times.at_rank(rank).unwrap_or(self.max).max(self.min).min(self.max)
    }
}

#[derive(Clone, Default)]
pub struct Totals {
    on_host: HashMap<Arc<str>, Summary>,
    on_device: HashMap<Arc<str>, Summary>,
    /// Spans whose names came too late to have a summary.
    pub unsummarised: u64,
}

impl Totals {
    fn update(&mut self, name: &str, on_device: bool, spans: u64, add: impl FnOnce(&mut Summary)) {
        let by_name = if on_device { &mut self.on_device } else { &mut self.on_host };
        if let Some(summary) = by_name.get_mut(name) {
            add(summary);
        } else if by_name.len() < MAX_NAMES {
            let name = Arc::<str>::from(name);
            add(by_name.entry(name.clone()).or_insert(Summary::empty(name, on_device)));
        } else {
            self.unsummarised += spans;
        }
    }

    pub fn add(&mut self, span: &Span) {
        self.update(span.name(), span.track().is_some(), 1, |summary| summary.add(span.duration));
    }

    pub fn merge(&mut self, other: &Self) {
        self.unsummarised += other.unsummarised;
        for new in other.on_host.values().chain(other.on_device.values()) {
            self.update(&new.name, new.on_device, new.count, |summary| summary.merge(new));
        }
    }

    /// Device scopes come first, and then the longest first.
    pub fn sorted(&self) -> Vec<Summary> {
        let mut rows: Vec<_> =
            self.on_host.values().chain(self.on_device.values()).cloned().collect();
        rows.sort_by(|a, b| (b.on_device, b.total, &a.name).cmp(&(a.on_device, a.total, &b.name)));
        rows
    }
}

#[test]
fn percentiles_are_within_half_a_percent_of_the_nearest_rank() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in [1, 2, 3, 10, 100, 5000] {
        let nanoseconds = |_| Duration::from_nanos(10f64.powf(3.0 + 8.0 * random.f64()) as u64);
        let mut times: Vec<_> = (0..count).map(nanoseconds).collect();
        let mut halves = [(); 2].map(|()| Summary::empty("".into(), true));
        times.iter().enumerate().for_each(|(index, time)| halves[index % 2].add(*time));
        let [mut summary, other] = halves;
        summary.merge(&other);
        times.sort();
        for percent in [1, 50, 90, 99, 100] {
            let exact = times[usize::div_ceil(count * percent, 100) - 1];
            assert!(summary.percentile(percent as f64).abs_diff(exact) <= exact / 180);
        }
        let ends = [f64::NAN, -1.0, f64::INFINITY].map(|percent| summary.percentile(percent));
        assert_eq!(ends, [times[0], times[0], times[count - 1]]);
    }
}
