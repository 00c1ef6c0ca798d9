//! Times some work between two timestamps, behind a held stream.

use super::cuda::{BatchCapture, CacheFlusher, Flush, Kernels, NothingPersists};
use super::settings::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::timeline::{BorrowedTimeline, Timeline, TimelineGate};
use crate::wait::Completion;
use std::time::{Duration, Instant};

pub(crate) const MIN_HOLD: Duration = Duration::from_millis(100);
/// The baseline is the median of this many intervals.
const BASELINE_INTERVALS: usize = 5;
/// A clock under this share of its peak is throttled.
const THROTTLED_UNDER: f64 = 0.9;

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub device: f64,
    pub host: f64,
    /// The device's clock just after the work.
    pub clock_mhz: Option<u32>,
}

/// What the work for an interval is asked to queue.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// Work before the first timestamp, so that the interval does not start from an idle device.
    LeadIn,
    Timed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cache {
    Warm,
    Cold,
}

/// What the device gives with none of the user's work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Baseline {
    /// The seconds between two timestamps with nothing between them.
    pub empty_interval: f64,
    /// The seconds that emptying the cache takes.
    pub flush: f64,
    pub peak_mhz: Option<u32>,
    pub has_graphs: bool,
}

impl Baseline {
    pub fn is_throttled(&self, clock_mhz: u32) -> bool {
        self.peak_mhz.is_some_and(|peak| f64::from(clock_mhz) < THROTTLED_UNDER * f64::from(peak))
    }
}

pub(crate) struct Sampler<'a> {
    pub settings: Settings,
    pub baseline: Baseline,
    pub can_hold: bool,
    pub timeline: BorrowedTimeline<'a>,
    pub kernels: Option<Kernels<'a>>,
    flusher: Option<CacheFlusher<'a>>,
}

/// Returns the middle value, or 0 if there is none.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

impl<'a> Sampler<'a> {
    /// `settings` have been checked against the timeline.
    pub fn new(timeline: BorrowedTimeline<'a>, settings: Settings) -> Result<Self> {
        // This comes first, since it refuses a capturing stream without harm to the capture.
        timeline.stamp(None)?.wait()?;
        let kernels = match timeline.stream().map(Kernels::new).transpose() {
            // Some drivers cannot map host memory or compile PTX. They can still time warm work.
            Err(error)
                if error.kind() == ErrorKind::Unsupported && settings.cold_l2 != Some(true) =>
            {
                None
            }
            kernels => kernels?,
        };
        let is_cold = kernels.is_some() && settings.cold_l2.unwrap_or(settings.repeats == 1);
        let flusher = timeline.stream().filter(|_| is_cold).map(CacheFlusher::new).transpose()?;
        let baseline = Baseline::default();
        let mut sampler = Self { settings, baseline, can_hold: true, timeline, kernels, flusher };
        match TimelineGate::close(timeline, MIN_HOLD) {
            Err(error) if error.kind() == ErrorKind::Unsupported => sampler.can_hold = false,
            gate => _ = gate?.open()?,
        }
        sampler.baseline = sampler.measure_baseline()?;
        Ok(sampler)
    }

    fn measure_baseline(&self) -> Result<Baseline> {
        // Our own kernels are loaded by their first launch, which would wait for a held stream.
        self.time(None, |_| self.separate_calls(Cache::Warm))?;
        let flush = self.time(None, |_| self.separate_calls(self.cache()))?;
        let mut empty = Vec::new();
        for _ in 0..BASELINE_INTERVALS {
            empty.extend(self.time(Some(MIN_HOLD), |_| Ok::<(), Error>(()))?);
        }
        Ok(Baseline {
            empty_interval: median(empty.iter().map(|interval| interval.device)),
            flush: flush.map_or(0.0, |interval| interval.device),
            peak_mhz: self.kernels.as_ref().map(|kernels| kernels.peak_mhz),
            has_graphs: self.timeline.stream().is_some(),
        })
    }

    /// Returns the state of the cache for the result's main figure.
    pub fn cache(&self) -> Cache {
        if self.flusher.is_some() { Cache::Cold } else { Cache::Warm }
    }

    /// Keep the result while the main figure is sampled. The warm one has the program's settings.
    pub fn let_nothing_persist(&self) -> Result<Option<NothingPersists<'a>>> {
        let stream = self.timeline.stream().filter(|_| self.cache() == Cache::Cold);
        stream.map_or(Ok(None), NothingPersists::new)
    }

    /// Queues what comes before each call: a flush, or a kernel that only keeps the calls apart.
    pub fn separate_calls(&self, cache: Cache) -> Result<()> {
        self.separate(cache, Flush::Inside)
    }

    /// Queues the same as the last thing before an interval, so that its first flush finds the cache
    /// in the same state with the calls as without.
    pub fn end_lead_in(&self, cache: Cache) -> Result<()> {
        self.separate(cache, Flush::Before)
    }

    /// Returns the seconds that the flushes have timed, in the interval that has just finished.
    pub fn seconds_flushing(&self, cache: Cache) -> f64 {
        let flusher = self.flusher.as_ref().filter(|_| cache == Cache::Cold);
        flusher.zip(self.kernels.as_ref()).map_or(0.0, |(it, kernels)| it.seconds_inside(kernels))
    }

    fn separate(&self, cache: Cache, flush: Flush) -> Result<()> {
        let Some(kernels) = &self.kernels else { return Ok(()) };
        match self.flusher.as_ref().filter(|_| cache == Cache::Cold) {
            Some(flusher) => flusher.queue(kernels, flush),
            None => kernels.separate(),
        }
    }

    pub fn begin_capture(&self) -> Result<BatchCapture<'a>> {
        BatchCapture::begin(self.timeline.stream().expect("the settings allow graphs only on CUDA"))
    }

    pub fn hold(&self, limit: Option<Duration>) -> Result<Option<TimelineGate>> {
        let limit = limit.filter(|_| self.can_hold);
        limit.map(|limit| TimelineGate::close(self.timeline, limit)).transpose()
    }

    /// Returns `None` if the hold expired.
    pub fn time<E: From<Error>>(
        &self,
        hold_limit: Option<Duration>,
        mut queue: impl FnMut(Stage) -> Result<(), E>,
    ) -> Result<Option<Interval>, E> {
        let gate = self.hold(hold_limit)?;
        queue(Stage::LeadIn)?;
        let (host, timing) = self.timeline.time(|| {
            let began = Instant::now();
            queue(Stage::Timed).map(|()| began.elapsed())
        })?;
        let host = host?.as_secs_f64();
        let probe = |it: &Kernels<'_>| it.measure_clock().and_then(|()| self.timeline.stamp(None));
        let probed = self.kernels.as_ref().map(probe);
        let held = gate.map_or(Ok(true), TimelineGate::open)?;

        if let Some(probed) = probed {
            probed?.wait()?;
        }
        let interval = Interval {
            device: timing.wait_elapsed()?.as_secs_f64(),
            host,
            clock_mhz: self.kernels.as_ref().map(Kernels::latest_mhz),
        };
        Ok(held.then_some(interval))
    }
}
