//! Takes one sample: some work between two timestamps, behind a held stream.

use super::cuda::{BatchCapture, CacheFlusher, ClockProbe, OtherStreams};
use super::settings::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::timeline::{BorrowedTimeline, Timeline, TimelineGate};
use crate::wait::Completion;
use std::time::{Duration, Instant};

pub(crate) const MIN_HOLD: Duration = Duration::from_millis(100);
/// The baseline is the median of this many samples with no work.
const EMPTY_SAMPLES: usize = 9;
/// How many batches the check for other streams runs.
const OVERHANG_TRIALS: usize = 3;

/// Times are in seconds, for all the work in the sample.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    pub device: f64,
    pub host: f64,
    /// The device's clock just after the work.
    pub clock_mhz: Option<u32>,
}

/// What the device gives with no work, which a result's warnings are judged against.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Baseline {
    /// A sample's `device` when it has no work.
    pub empty_interval: f64,
    /// What `Sampler::overhang` gives for no work.
    pub empty_overhang: f64,
    pub peak_mhz: Option<u32>,
    pub has_graphs: bool,
}

pub(crate) struct Sampler<'a> {
    pub settings: Settings,
    pub baseline: Baseline,
    pub can_hold: bool,
    timeline: BorrowedTimeline<'a>,
    flusher: Option<CacheFlusher<'a>>,
    clock: Option<ClockProbe<'a>>,
    others: Option<OtherStreams<'a>>,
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
        let stream = timeline.stream();
        let flushed = stream.filter(|_| settings.cold_l2);
        let checked = stream.filter(|_| settings.check_other_streams);
        let mut sampler = Self {
            settings,
            baseline: Baseline::default(),
            can_hold: true,
            timeline,
            flusher: flushed.map(CacheFlusher::new).transpose()?,
            // Some drivers cannot map host memory or compile PTX. Work can still be timed on them.
            clock: stream.and_then(|stream| ClockProbe::new(stream).ok()),
            others: checked.map(OtherStreams::new).transpose()?,
        };
        match TimelineGate::close(timeline, MIN_HOLD) {
            Err(error) if error.kind() == ErrorKind::Unsupported => sampler.can_hold = false,
            gate => _ = gate?.open()?,
        }
        sampler.baseline = sampler.measure_baseline()?;
        Ok(sampler)
    }

    fn measure_baseline(&self) -> Result<Baseline> {
        // Our own kernels are loaded by their first launch, which would wait for a held stream.
        self.sample(None, || Ok::<(), Error>(()))?;
        let mut empty = Vec::new();
        for _ in 0..EMPTY_SAMPLES {
            empty.extend(self.sample(Some(MIN_HOLD), || Ok::<(), Error>(()))?);
        }
        let empty_overhang = self.overhang(Some(MIN_HOLD), || Ok::<(), Error>(()))?;
        Ok(Baseline {
            empty_interval: median(empty.iter().map(|sample| sample.device)),
            empty_overhang,
            peak_mhz: self.clock.as_ref().map(|clock| clock.peak_mhz),
            has_graphs: self.timeline.stream().is_some(),
        })
    }

    pub fn begin_capture(&self) -> Result<BatchCapture<'a>> {
        BatchCapture::begin(self.timeline.stream().expect("the settings allow graphs only on CUDA"))
    }

    /// Returns the *overhang*: the seconds that other streams go on after the timed one, or 0 if
    /// the user did not ask. Holding them slows each launch, so these trials are not samples.
    pub fn overhang<E: From<Error>>(
        &self,
        hold_limit: Option<Duration>,
        mut queue_work: impl FnMut() -> Result<(), E>,
    ) -> Result<f64, E> {
        let Some(others) = &self.others else { return Ok(0.0) };
        // Work from before the trials must not count.
        others.record_start()?;
        others.record_end()?;
        others.wait_elapsed()?;
        let mut overhangs = Vec::new();
        for _ in 0..OVERHANG_TRIALS {
            // In these trials the hold covers every stream, so a closure that waits for another
            // one outlasts it. Such a trial is run again unheld, or that work would be missed.
            for hold_limit in [hold_limit, None] {
                let sample = self.sample_beside(Some(others), hold_limit, &mut queue_work)?;
                let all_streams = others.wait_elapsed()?;
                if let Some(sample) = sample {
                    overhangs.push(all_streams - sample.device);
                    break;
                }
            }
        }
        Ok(median(overhangs))
    }

    /// Returns `None` if the hold expired.
    pub fn sample<E: From<Error>>(
        &self,
        hold_limit: Option<Duration>,
        queue_work: impl FnOnce() -> Result<(), E>,
    ) -> Result<Option<Sample>, E> {
        self.sample_beside(None, hold_limit, queue_work)
    }

    fn sample_beside<E: From<Error>>(
        &self,
        others: Option<&OtherStreams<'_>>,
        hold_limit: Option<Duration>,
        queue_work: impl FnOnce() -> Result<(), E>,
    ) -> Result<Option<Sample>, E> {
        let hold_limit = hold_limit.filter(|_| self.can_hold);
        let gate = hold_limit.map(|limit| TimelineGate::close(self.timeline, limit)).transpose()?;
        if let Some(flusher) = &self.flusher {
            flusher.queue()?;
        }
        // Make the other streams wait here. Otherwise their work could finish during the hold, and
        // go unmeasured.
        others.map_or(Ok(()), OtherStreams::record_start)?;
        let (host, timing) = self.timeline.time(|| {
            let began = Instant::now();
            queue_work().map(|()| began.elapsed())
        })?;
        let host = host?.as_secs_f64();
        others.map_or(Ok(()), OtherStreams::record_end)?;
        let probed =
            self.clock.as_ref().map(|clock| clock.queue().and_then(|()| self.timeline.stamp(None)));
        let held = gate.map_or(Ok(true), TimelineGate::open)?;

        if let Some(probed) = probed {
            probed?.wait()?;
        }
        let sample = Sample {
            device: timing.wait_elapsed()?.as_secs_f64(),
            host,
            clock_mhz: self.clock.as_ref().map(|clock| clock.latest_mhz()),
        };
        Ok(held.then_some(sample))
    }
}
