//! A benchmark's result.

use super::{Benchmark, Sample};
use std::fmt;
use std::time::Duration;

/// No launch takes the stream less than this many seconds.
const SHORTEST_WORK: f64 = 0.25e-6;

/// How the samples were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Behind a held stream, so the host's delays are left out.
    Held,
    /// On a running stream, because the closure outlasted the hold or the driver cannot hold a
    /// stream. The host's delays are counted.
    Unheld,
}

/// Why sampling ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The noise fell to its limit.
    Quiet,
    /// The noise stayed above its limit, and stopped changing.
    Steady,
    /// The time ran out.
    TimeLimit,
}

/// What a [`Benchmark`] found. Times are for one call of the closure, and `Display` sums it up.
#[derive(Clone)]
pub struct Measurement {
    /// Never empty, and sorted by device time, wherever users can see it.
    pub(super) samples: Vec<Sample>,
    pub(super) batch: u32,
    pub(super) method: Method,
    pub(super) stop: Option<Stop>,
    pub(super) noise: f64,
    settings: Benchmark,
    /// Seconds between two timestamps with nothing between them.
    empty_interval: f64,
}

impl Measurement {
    pub(super) fn new(settings: Benchmark, batch: u32, empty_interval: f64) -> Self {
        let (samples, method) = (Vec::new(), Method::Held);
        Self { samples, batch, method, stop: None, noise: 0.0, settings, empty_interval }
    }

    pub(super) fn sorted(&mut self) -> &Self {
        self.samples.sort_by(|a, b| a.device.total_cmp(&b.device));
        self
    }

    fn seconds_at(&self, percent: f64) -> f64 {
        let rank = (percent / 100.0 * self.samples.len() as f64).ceil() as usize;
        self.samples[rank.clamp(1, self.samples.len()) - 1].device
    }

    /// Returns the median device time.
    pub fn median(&self) -> Duration {
        self.percentile(50.0)
    }

    /// Returns the shortest device time.
    pub fn min(&self) -> Duration {
        self.percentile(0.0)
    }

    /// Returns a device time by nearest rank. `percent` is clamped to 0 to 100.
    ///
    /// Each sample is a batch's mean, so single calls may spread more widely.
    pub fn percentile(&self, percent: f64) -> Duration {
        Duration::from_secs_f64(self.seconds_at(percent))
    }

    /// Returns the standard deviation of the samples, as a share of their mean.
    pub fn noise(&self) -> f64 {
        self.noise
    }

    /// Returns the number of samples.
    pub fn samples(&self) -> usize {
        self.samples.len()
    }

    /// Returns the number of calls in each sample.
    pub fn batch(&self) -> u32 {
        self.batch
    }

    /// Returns the median time that the host spent in the closure.
    pub fn host_time(&self) -> Duration {
        let mut times: Vec<f64> = self.samples.iter().map(|sample| sample.host).collect();
        Duration::from_secs_f64(
            *times.select_nth_unstable_by(self.samples.len() / 2, f64::total_cmp).1,
        )
    }

    /// Returns the throughput at the median, if [`Benchmark::bytes`] was given.
    pub fn bytes_per_second(&self) -> Option<f64> {
        self.settings.bytes.map(|bytes| bytes as f64 / self.seconds_at(50.0))
    }

    /// Returns the throughput at the median, if [`Benchmark::items`] was given.
    pub fn items_per_second(&self) -> Option<f64> {
        self.settings.items.map(|items| items as f64 / self.seconds_at(50.0))
    }

    /// Returns how the samples were taken.
    pub fn method(&self) -> Method {
        self.method
    }

    /// Returns why sampling ended, or `None` in a progress report.
    pub fn stop(&self) -> Option<Stop> {
        self.stop
    }

    /// Returns whether the interval is so short that the work probably went to another stream.
    pub fn looks_empty(&self) -> bool {
        let batch = f64::from(self.batch);
        self.seconds_at(50.0) * batch < 1.5 * self.empty_interval + SHORTEST_WORK * batch
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (median, min, p95) = (self.median(), self.min(), self.percentile(95.0));
        write!(f, "{median:.2?} (min {min:.2?}, p95 {p95:.2?}, noise {:.2}%)", self.noise * 100.0)?;
        if let Some(rate) = self.bytes_per_second() {
            write!(f, ", {:.2} GB/s", rate / 1e9)?;
        }
        if let Some(rate) = self.items_per_second() {
            write!(f, ", {rate:.3e} items/s")?;
        }
        write!(f, "; host {:.2?}; {} samples of {}", self.host_time(), self.samples(), self.batch)?;
        f.write_str(match self.method {
            Method::Held => ", stream held",
            Method::Unheld => ", stream not held, so host delays are included",
        })?;
        if self.settings.cold_l2 {
            f.write_str(", cold L2")?;
        }
        if self.stop == Some(Stop::TimeLimit) {
            f.write_str(", stopped by the time limit")?;
        }
        if self.looks_empty() {
            f.write_str(
                "\nwarning: the interval is nearly empty; did the work go to another stream?",
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Measurement({self})")
    }
}
