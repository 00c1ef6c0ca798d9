//! Measures what a closure's work costs the device, without the host's delays.

use super::Timeline;
use crate::backend::Target;
use crate::backend::contract::Repeatable;
use crate::error::{Error, ErrorKind, Result};
use noise::Noise;
use std::time::{Duration, Instant};

mod measurement;
mod noise;

pub use measurement::{Measurement, Method, Stop};

const WARM_UP: Duration = Duration::from_millis(10);
/// A batch shares the cost of its two timestamps among this many calls at most.
const LARGEST_BATCH: u32 = 32;
const BATCH_LENGTH: Duration = Duration::from_millis(5);
const SHORTEST_HOLD: Duration = Duration::from_millis(100);
const SHORTEST_RUN: Duration = Duration::from_millis(100);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// Measures the device time of a closure's work.
///
/// After a warm-up, each sample holds the stream, queues a batch of calls between two timestamps
/// and lets go, so the host's delays are not counted. Nothing is subtracted from the result.
///
/// ```
/// use cuda_event::{Benchmark, Context, Error, Stream};
/// use std::time::Duration;
///
/// let stream = Stream::new(&Context::primary(0)?)?;
/// let benchmark = Benchmark::new().bytes(1 << 20).time_limit(Duration::from_millis(50));
/// let result = benchmark.run(&stream, || Ok::<(), Error>(()))?; // launch a kernel there
/// assert!(result.looks_empty());
/// println!("{result}");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Benchmark {
    time_limit: Duration,
    noise_limit: f64,
    cold_l2: bool,
    bytes: Option<u64>,
    items: Option<u64>,
}

impl Default for Benchmark {
    fn default() -> Self {
        let time_limit = Duration::from_secs(5);
        Self { time_limit, noise_limit: 0.005, cold_l2: false, bytes: None, items: None }
    }
}

impl Benchmark {
    /// Samples for at most 5 s, or until the noise is under 0.5% or has stopped changing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops sampling after this long. The warm-up and one sample are always run.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Stops sampling once the standard deviation is at most this share of the mean.
    pub fn noise_limit(self, noise_limit: f64) -> Self {
        Self { noise_limit, ..self }
    }

    /// Empties the L2 cache before each call, which is then timed alone. CUDA only.
    pub fn cold_l2(self, cold_l2: bool) -> Self {
        Self { cold_l2, ..self }
    }

    /// Gives the bytes that one call moves, to report a throughput.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// Gives the items that one call handles, to report a throughput.
    pub fn items(self, items: u64) -> Self {
        Self { items: Some(items), ..self }
    }

    /// Measures the work that `queue_work` queues on `timeline`. It is called many times.
    ///
    /// If it waits for the stream, or queues more than the driver takes, the hold's time limit
    /// frees it and a plainer [`Method`] is used.
    ///
    /// # Errors
    ///
    /// Returns the closure's first error, or the driver's. The stream is never left held.
    pub fn run<E: From<Error>>(
        self,
        timeline: &(impl Timeline + ?Sized),
        queue_work: impl FnMut() -> Result<(), E>,
    ) -> Result<Measurement, E> {
        self.run_with_progress(timeline, queue_work, |_| {})
    }

    /// [`run`](Self::run), giving the result so far to `progress` about once a second.
    pub fn run_with_progress<E: From<Error>>(
        self,
        timeline: &(impl Timeline + ?Sized),
        mut queue_work: impl FnMut() -> Result<(), E>,
        mut progress: impl FnMut(&Measurement),
    ) -> Result<Measurement, E> {
        if self.noise_limit.is_nan() || self.noise_limit < 0.0 {
            let advice = "the noise limit is a share of the mean, such as 0.005 for 0.5%";
            return Err(Error::new(ErrorKind::InvalidArgument, "Benchmark::run", advice).into());
        }
        let began = Instant::now();
        let target = timeline.as_target().exact();
        let mut sampler = Sampler::new(&target, self.cold_l2)?;
        let mut result = sampler.warm_up(self, &mut queue_work)?;
        if sampler.hold_limit.is_none() {
            result.method = Method::Unheld;
        }
        let (mut noise, mut reported) = (Noise::default(), began);
        while result.stop.is_none() {
            let Some(sample) = sampler.sample(result.batch, &mut queue_work)? else {
                if result.batch == 1 {
                    (sampler.hold_limit, result.method) = (None, Method::Unheld);
                }
                (result.batch, noise) = (1, Noise::default());
                result.samples.clear();
                continue;
            };
            result.samples.push(sample);
            noise.add(sample.device);
            result.noise = noise.relative();
            let settled =
                noise.verdict(self.noise_limit).filter(|_| began.elapsed() >= SHORTEST_RUN);
            result.stop =
                settled.or((began.elapsed() >= self.time_limit).then_some(Stop::TimeLimit));
            if result.stop.is_none() && reported.elapsed() >= PROGRESS_EVERY {
                progress(result.sorted());
                reported = Instant::now();
            }
        }
        result.sorted();
        Ok(result)
    }
}

/// Seconds for each call of the closure.
#[derive(Clone, Copy, Debug)]
struct Sample {
    device: f64,
    host: f64,
}

struct Sampler<'a> {
    target: Target<'a>,
    flusher: Option<Box<dyn Repeatable + 'a>>,
    hold_limit: Option<Duration>,
}

impl<'a> Sampler<'a> {
    fn new(target: &'a Target<'a>, cold_l2: bool) -> Result<Self> {
        let flusher = cold_l2.then(|| target.queue().cache_flusher());
        Ok(Self { target: *target, flusher: flusher.transpose()?, hold_limit: None })
    }

    /// Runs unheld, since loading a kernel waits for the device, and then plans the samples.
    fn warm_up<E: From<Error>>(
        &mut self,
        settings: Benchmark,
        queue_work: &mut impl FnMut() -> Result<(), E>,
    ) -> Result<Measurement, E> {
        let (began, mut calls) = (Instant::now(), 0);
        let mut best = Sample { device: f64::INFINITY, host: f64::INFINITY };
        while calls < 2 || began.elapsed() < WARM_UP.min(settings.time_limit) {
            if let Some(sample) = self.sample(1, queue_work)? {
                best = Sample {
                    device: best.device.min(sample.device),
                    host: best.host.min(sample.host),
                };
            }
            calls += 1;
        }
        let fitting = BATCH_LENGTH.as_secs_f64() / best.device.max(best.host);
        let batch = if settings.cold_l2 { 1 } else { (fitting as u32).clamp(1, LARGEST_BATCH) };
        self.hold_limit = Some(SHORTEST_HOLD.max(Duration::from_secs_f64(best.host) * batch * 4));

        match self.target.queue().hold(SHORTEST_HOLD) {
            Err(error) if error.kind() == ErrorKind::Unsupported => self.hold_limit = None,
            hold => _ = hold?.release()?,
        }

        let mut empty = Vec::new();
        for _ in 0..9 {
            empty.extend(self.sample(1, &mut || Ok::<(), Error>(()))?.map(|sample| sample.device));
        }
        empty.sort_by(f64::total_cmp);
        Ok(Measurement::new(
            settings,
            batch,
            empty.get(empty.len() / 2).copied().unwrap_or_default(),
        ))
    }

    /// Returns `None` if the hold expired.
    fn sample<E: From<Error>>(
        &self,
        batch: u32,
        queue_work: &mut impl FnMut() -> Result<(), E>,
    ) -> Result<Option<Sample>, E> {
        let target = self.target;
        let hold = self.hold_limit.map(|limit| target.queue().hold(limit)).transpose()?;
        if let Some(flusher) = &self.flusher {
            flusher.queue()?;
        }
        let (host, timing) = target.time(|| {
            let began = Instant::now();
            (0..batch).try_for_each(|_| queue_work()).map(|()| began.elapsed())
        })?;
        let held = hold.map_or(Ok(true), |hold| hold.release());
        let (host, held, device) = (host?, held?, timing.wait_elapsed()?);
        let per_call = |time: Duration| time.as_secs_f64() / f64::from(batch);
        Ok(held.then(|| Sample { device: per_call(device), host: per_call(host) }))
    }
}
