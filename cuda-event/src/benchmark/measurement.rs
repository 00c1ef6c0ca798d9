//! A benchmark's result.

use super::batch::Sample;
use super::noise::{Noise, Stop};
use super::other_work::{OtherWork, Streams};
use super::ratio::rounds_outside;
use super::sampler::{Baseline, Cache, median};
use super::settings::Settings;
use super::warning::Warning;
use crate::error::{Error, ErrorKind, Result};
use std::time::Duration;

/// No launch takes the stream less than this many seconds.
const MIN_WORK: f64 = 0.25e-6;

/// How the samples were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Behind a held stream, so the host's delays are left out.
    Held,
    /// On a running stream, because the closure outlasted the hold or the driver cannot hold a
    /// stream. The host's delays are counted.
    Unheld,
    /// As replays of a graph, so the host's delays and the gaps between launches are left out.
    Graph,
}

impl Method {
    /// Returns the variant's name, such as "Held".
    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "Held",
            Self::Unheld => "Unheld",
            Self::Graph => "Graph",
        }
    }
}

/// What a [`Benchmark`](crate::Benchmark) found. `Display` sums it up.
///
/// Times are for one call of the closure, divided by [`repeats`](Self::repeats). They are for a
/// cold cache if [`is_cold`](Self::is_cold).
#[derive(Clone)]
pub struct Measurement {
    /// Never empty, and sorted by device time, wherever users can see it.
    pub(crate) samples: Vec<Sample>,
    batch: u32,
    method: Method,
    cache: Cache,
    stop: Option<Stop>,
    pub(crate) noise: Noise,
    pub(crate) graph_is_empty: bool,
    /// The warm figure, if the samples are cold.
    pub(crate) warm: Option<Duration>,
    pub(crate) other_work: OtherWork,
    pub(crate) is_disturbed: bool,
    settings: Settings,
    pub(crate) baseline: Baseline,
}

impl Measurement {
    pub(crate) fn new(settings: Settings, baseline: Baseline) -> Self {
        Self {
            samples: Vec::new(),
            batch: 1,
            method: Method::Unheld,
            cache: Cache::Warm,
            stop: None,
            noise: Noise::default(),
            graph_is_empty: false,
            warm: None,
            other_work: OtherWork::default(),
            is_disturbed: false,
            settings,
            baseline,
        }
    }

    pub(crate) fn add(&mut self, sample: Sample) {
        self.samples.push(sample);
        self.noise.add(self.per_call(sample.device));
    }

    pub(crate) fn restart(&mut self, method: Method, batch: u32, cache: Cache) {
        (self.method, self.batch, self.cache) = (method, batch, cache);
        self.samples.clear();
        self.noise = Noise::default();
    }

    pub(crate) fn sorted(&mut self) -> &Self {
        self.samples.sort_by(|a, b| a.device.total_cmp(&b.device));
        self
    }

    pub(crate) fn stopped(mut self, stop: Stop) -> Result<Self> {
        self.stop = Some(stop);
        match self.other_work.undisturbed(&self.samples) {
            Some(are_undisturbed) => {
                let samples = std::mem::take(&mut self.samples).into_iter().zip(are_undisturbed);
                self.restart(self.method, self.batch, self.cache);
                samples.filter(|(_, is_kept)| *is_kept).for_each(|(sample, _)| self.add(sample));
            }
            None => self.is_disturbed = true,
        }
        self.sorted();
        self.refuse_if_wrong().map(|()| self)
    }

    pub(crate) fn refuse_if_wrong(&self) -> Result<()> {
        match self.reason_to_refuse().filter(|_| self.settings.strict) {
            Some(reason) => Err(Error::new(ErrorKind::Unreliable, "Benchmark", reason.to_string())),
            None => Ok(()),
        }
    }

    /// Turns the seconds of a whole sample into those of one call.
    pub(crate) fn per_call(&self, seconds: f64) -> f64 {
        seconds / (f64::from(self.batch) * f64::from(self.settings.repeats))
    }

    fn duration_per_call(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(self.per_call(seconds).max(0.0))
    }

    /// Returns the median's 99% interval, in seconds for one call.
    pub(crate) fn interval(&self) -> (f64, f64) {
        let outside = rounds_outside(self.samples.len());
        let (low, high) = (self.samples[outside], self.samples[self.samples.len() - 1 - outside]);
        (self.per_call(low.device), self.per_call(high.device))
    }

    /// Returns the top of that interval, if its bottom is not above zero.
    pub(crate) fn bound(&self) -> Option<Duration> {
        let (low, high) = self.interval();
        (low <= 0.0).then(|| Duration::from_secs_f64(high.max(0.0)))
    }

    /// Returns the median device time, or an upper bound for it if it is
    /// [lost in its noise](Warning::LostInNoise).
    pub fn median(&self) -> Duration {
        self.bound().unwrap_or_else(|| self.percentile(50.0))
    }

    /// Returns whether the L2 cache was emptied before each call.
    pub fn is_cold(&self) -> bool {
        self.cache == Cache::Cold
    }

    /// Returns the median device time when each call finds the cache as the last one left it.
    pub fn warm_median(&self) -> Duration {
        self.warm.unwrap_or_else(|| self.median())
    }

    /// Returns the shortest device time.
    pub fn min(&self) -> Duration {
        self.percentile(0.0)
    }

    /// Returns the longest device time.
    pub fn max(&self) -> Duration {
        self.percentile(100.0)
    }

    /// Returns the mean device time.
    pub fn mean(&self) -> Duration {
        let total: f64 = self.samples.iter().map(|sample| sample.device).sum();
        self.duration_per_call(total / self.samples.len() as f64)
    }

    /// Returns each sample's device time, shortest first.
    pub fn device_times(&self) -> impl ExactSizeIterator<Item = Duration> {
        self.samples.iter().map(|sample| self.duration_per_call(sample.device))
    }

    /// Returns a device time by nearest rank. `percent` is clamped to 0 to 100.
    ///
    /// Each sample is a batch's mean, so single calls may spread more widely.
    pub fn percentile(&self, percent: f64) -> Duration {
        let rank = (percent / 100.0 * self.samples.len() as f64).ceil() as usize;
        self.duration_per_call(self.samples[rank.clamp(1, self.samples.len()) - 1].device)
    }

    /// Returns the standard deviation of the samples, as a share of their mean.
    pub fn noise(&self) -> f64 {
        self.noise.relative()
    }

    /// Returns the number of samples.
    pub fn samples(&self) -> usize {
        self.samples.len()
    }

    /// Returns the number of calls in each sample.
    pub fn batch(&self) -> u32 {
        self.batch
    }

    /// Returns what was given to [`Benchmark::repeats`](crate::Benchmark::repeats), or 1.
    pub fn repeats(&self) -> u32 {
        self.settings.repeats
    }

    /// Returns the median time that the host spent in the closure.
    pub fn host_time(&self) -> Duration {
        self.duration_per_call(median(self.samples.iter().map(|sample| sample.host)))
    }

    /// Returns the median rate of the device's clock, if it could be measured. CUDA only.
    pub fn clock_mhz(&self) -> Option<u32> {
        self.clock_at(50)
    }

    fn clock_at(&self, percent: usize) -> Option<u32> {
        let mut rates: Vec<u32> =
            self.samples.iter().filter_map(|sample| sample.clock_mhz).collect();
        rates.sort_unstable();
        rates.get((rates.len() * percent).div_ceil(100).saturating_sub(1)).copied()
    }

    /// Returns the throughput at the median, if [`bytes`](crate::Benchmark::bytes) was given.
    pub fn bytes_per_second(&self) -> Option<f64> {
        self.per_second(self.settings.bytes)
    }

    /// Returns the throughput at the median, if [`flops`](crate::Benchmark::flops) was given.
    pub fn flops_per_second(&self) -> Option<f64> {
        self.per_second(self.settings.flops)
    }

    /// Returns the throughput at the median, if [`items`](crate::Benchmark::items) was given.
    pub fn items_per_second(&self) -> Option<f64> {
        self.per_second(self.settings.items)
    }

    fn per_second(&self, count: Option<u64>) -> Option<f64> {
        count.map(|count| count as f64 / self.median().as_secs_f64())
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
    pub(crate) fn looks_empty(&self) -> bool {
        // The timestamps' own time is left in when there is nothing else to take off.
        let is_raw = self.samples[0].reference == 0.0;
        let left_in = if is_raw { self.per_call(1.5 * self.baseline.empty_interval) } else { 0.0 };
        let warm = self.warm.unwrap_or_else(|| self.percentile(50.0));
        self.graph_is_empty || warm.as_secs_f64() < left_in + MIN_WORK
    }

    /// Returns the reasons to doubt the figures. They are in the text too.
    pub fn warnings(&self) -> Vec<Warning> {
        let empty = if self.graph_is_empty { Warning::EmptyGraph } else { Warning::NearlyEmpty };
        let too_short =
            self.looks_empty().then_some(empty).or(self.bound().map(|_| Warning::LostInNoise));
        [too_short, self.reason_to_refuse(), self.throttling()].into_iter().flatten().collect()
    }

    fn reason_to_refuse(&self) -> Option<Warning> {
        match self.other_work.streams {
            Streams::LeftWork(seconds) => {
                Some(Warning::OtherStream { overhang: Duration::from_secs_f64(seconds) })
            }
            Streams::Unchecked => Some(Warning::OtherStreamsUnchecked),
            Streams::UnderMps => Some(Warning::UnderMps),
            Streams::MostlyBusy => Some(Warning::SharedDevice),
            _ => self.is_disturbed.then_some(Warning::SharedDevice),
        }
    }

    fn throttling(&self) -> Option<Warning> {
        let clock_mhz = self.clock_at(10)?;
        let peak_mhz = self.baseline.peak_mhz?;
        self.baseline.is_throttled(clock_mhz).then_some(Warning::Throttled { clock_mhz, peak_mhz })
    }
}
