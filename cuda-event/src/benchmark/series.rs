//! Samples one closure: warms it up, sizes its batch, and falls back to plainer methods.

use super::batch::Batch;
use super::hooks::{Hooks, QueueWork};
use super::measurement::{Measurement, Method};
use super::noise::Stop;
use super::other_work::{Streams, check_streams};
use super::ratio::MIN_ROUNDS;
use super::sampler::{Cache, MIN_HOLD, Sampler};
use super::tuning;
use crate::error::{Error, Result};
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(10);
const MIN_RUN: Duration = Duration::from_millis(100);
/// The warm figure that comes with a cold one gets this share of the time.
const WARM_SHARE: f64 = 0.2;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const BATCH_SECONDS: f64 = 5e-3;
/// A batch this short is seldom hit by other work.
const SHARED_BATCH_SECONDS: f64 = 0.4e-3;
const MAX_BATCH: u32 = 32;
/// A hold also expires when the host pauses. So a way of sampling is given up only after this many
/// expiries in a row, or after more if it has worked before.
const MAX_EXPIRIES: u32 = 2;
const MAX_EXPIRIES_AFTER_SUCCESS: u32 = 5;

pub(crate) struct Series<'a, E> {
    pub result: Measurement,
    pub batch: Batch<'a, E>,
    sampler: &'a Sampler<'a>,
    /// The fewest seconds that the device needed for one call, and the host to queue it.
    device_per_call: f64,
    host_per_call: f64,
    is_held: bool,
    max_batch: u32,
}

impl<'a, E: From<Error>> Series<'a, E> {
    /// Does all that comes before the samples of the main figure. `turn` is from `find_turn`.
    pub fn prepared(
        sampler: &'a Sampler<'a>,
        turn: Option<f64>,
        hooks: &mut Hooks<'_, E>,
        queue_work: QueueWork<'a, E>,
    ) -> Result<Self, E> {
        let mut series = Self {
            result: Measurement::new(sampler.settings, sampler.baseline),
            batch: Batch::new(sampler, queue_work),
            sampler,
            device_per_call: f64::INFINITY,
            host_per_call: f64::INFINITY,
            is_held: sampler.can_hold,
            max_batch: u32::MAX,
        };
        series.result.other_work.turn = turn;
        series.warm_up(hooks)?;
        let outlasted = series.find_hold_that_is_outlasted(hooks)?;
        series.restart(series.fitting_batch());
        // Holding the device for longer would only keep such a closure waiting.
        series.look_for_other_streams(hooks, outlasted.unwrap_or(MIN_HOLD).min(MIN_HOLD))?;
        if outlasted.is_some() {
            (series.is_held, series.max_batch) = (false, 1);
        }
        series.restart(series.fitting_batch());
        if sampler.cache() == Cache::Cold {
            if sampler.settings.tuning.is_none() {
                let warm = series.run(hooks, WARM_SHARE, &mut |_| {})?;
                series.result.warm = Some(warm.median());
                series.result.is_disturbed = warm.is_disturbed;
            }
            series.batch.cache = Cache::Cold;
            series.device_per_call += sampler.baseline.flush;
            series.restart(series.fitting_batch());
        }
        series.batch.drop_graphs();
        Ok(series)
    }

    /// Runs unheld, since loading a kernel waits for the device.
    fn warm_up(&mut self, hooks: &mut Hooks<'_, E>) -> Result<(), E> {
        let Sampler { settings, baseline, .. } = self.sampler;
        let limit = settings.tuning.unwrap_or(WARM_UP.min(settings.time_limit));
        let (began, mut calls, mut is_ready) = (Instant::now(), 0, false);
        while calls < 2 || !is_ready && began.elapsed() < limit {
            if let Some(sample) = self.batch.sample(hooks, None)? {
                self.device_per_call = self.device_per_call.min(sample.total());
                self.host_per_call = self.host_per_call.min(sample.queuing.max(sample.host));
                let is_clock_up = sample.clock_mhz.is_some_and(|mhz| !baseline.is_throttled(mhz));
                is_ready = is_clock_up && settings.tuning.is_some();
            }
            calls += 1;
        }
        Ok(())
    }

    /// Finds a closure that waits for the device, which would take `add_sample` 0.4 s. Returns a
    /// hold that is long enough for it to reach its wait.
    fn find_hold_that_is_outlasted(
        &mut self,
        hooks: &mut Hooks<'_, E>,
    ) -> Result<Option<Duration>, E> {
        let settings = self.sampler.settings;
        if settings.tuning.is_none() || settings.graph {
            return Ok(None);
        }
        let holds =
            tuning::TRIAL_HOLDS.map(|it| it + Duration::from_secs_f64(2.0 * self.host_per_call));
        for hold in holds {
            if self.batch.sample(hooks, Some(hold))?.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(holds[0]))
    }

    fn look_for_other_streams(
        &mut self,
        hooks: &mut Hooks<'_, E>,
        hold_limit: Duration,
    ) -> Result<(), E> {
        let found =
            check_streams(self.sampler, hold_limit, || self.batch.queue_calls_alone(hooks))?;
        self.result.other_work.streams = match found {
            Streams::LeftWork(seconds) => Streams::LeftWork(self.result.per_call(seconds)),
            found => found,
        };
        Ok(self.result.refuse_if_wrong()?)
    }

    fn fitting_batch(&self) -> u32 {
        let (settings, other_work) = (self.sampler.settings, self.result.other_work);
        let (length, most) = match settings.tuning {
            Some(_) => (tuning::BATCH_SECONDS, tuning::MAX_BATCH),
            None => (BATCH_SECONDS, MAX_BATCH),
        };
        let length = if other_work.is_shared() { SHARED_BATCH_SECONDS } else { length };
        let host = if settings.graph { 0.0 } else { self.host_per_call };
        let fitting = ((length / self.device_per_call.max(host)) as u32).clamp(1, most);
        settings.batch.unwrap_or(fitting).min(self.max_batch)
    }

    fn hold_limit(&self) -> Duration {
        MIN_HOLD.max(Duration::from_secs_f64(self.host_per_call) * 4 * self.batch.size)
    }

    /// Whether what ran before could change a call's time by much.
    pub fn has_short_calls(&self) -> bool {
        self.device_per_call < BATCH_SECONDS
    }

    /// Forgets the samples so far.
    pub fn restart(&mut self, batch: u32) {
        let method = match (self.sampler.settings.graph, self.is_held) {
            (true, _) => Method::Graph,
            (false, true) => Method::Held,
            (false, false) => Method::Unheld,
        };
        self.result.restart(method, batch, self.batch.cache);
        self.batch.size = batch;
        // Another process's turn leaves the cache cold.
        self.batch.leads_in |= self.result.other_work.is_shared() && self.has_short_calls();
        self.batch.drop_graphs();
    }

    /// Adds a sample to the result. Returns false if it had to forget the earlier ones.
    pub fn add_sample(&mut self, hooks: &mut Hooks<'_, E>) -> Result<bool, E> {
        let mut has_kept_samples = true;
        let mut expiries = 0;
        loop {
            let hold_limit = self.is_held.then(|| self.hold_limit());
            if let Some(sample) = self.batch.sample(hooks, hold_limit)? {
                self.result.graph_is_empty = self.batch.graph_is_empty();
                self.result.add(sample);
                return Ok(has_kept_samples);
            }
            expiries += 1;
            let has_worked = self.result.samples() > 0 || self.result.warm.is_some();
            if expiries >= if has_worked { MAX_EXPIRIES_AFTER_SUCCESS } else { MAX_EXPIRIES } {
                self.fall_back();
                expiries = 0;
                has_kept_samples = false;
            }
        }
    }

    /// A closure may queue too much for a whole batch, or it may wait for the device.
    fn fall_back(&mut self) {
        if self.batch.size == 1 || self.sampler.settings.graph {
            self.is_held = false;
        } else {
            self.max_batch = 1;
        }
        self.restart(self.fitting_batch());
    }

    /// Samples the main figure until it has settled.
    pub fn finish(
        mut self,
        hooks: &mut Hooks<'_, E>,
        progress: &mut dyn FnMut(&Measurement),
    ) -> Result<Measurement, E> {
        let share = if self.result.warm.is_some() { 1.0 - WARM_SHARE } else { 1.0 };
        let _cold = self.sampler.let_nothing_persist()?;
        self.run(hooks, share, progress)
    }

    /// Whether a pause has taken most of these `seconds`, and left too few samples to trust.
    fn was_cut_short(&self, seconds: f64) -> bool {
        // A sample has two batches at most, and each is queued and then run.
        let each = 2.0 * f64::from(self.batch.size) * (self.host_per_call + self.device_per_call);
        let samples = self.result.samples();
        samples < MIN_ROUNDS && samples as f64 * each < seconds
    }

    /// Samples for `share` of the time limit at most, apart from pauses.
    fn run(
        &mut self,
        hooks: &mut Hooks<'_, E>,
        share: f64,
        progress: &mut dyn FnMut(&Measurement),
    ) -> Result<Measurement, E> {
        let settings = self.sampler.settings;
        let began = Instant::now();
        let mut reported = began;
        loop {
            self.add_sample(hooks)?;
            let elapsed = began.elapsed().div_f64(share);
            let settled = if settings.tuning.is_some() && tuning::is_settled(&mut self.result) {
                Some(Stop::Steady)
            } else {
                self.result.noise.verdict(settings.noise_limit).filter(|_| elapsed >= MIN_RUN)
            };
            let is_out_of_time = elapsed >= settings.time_limit
                && !self.was_cut_short(settings.time_limit.as_secs_f64() * share);
            if let Some(stop) = settled.or(is_out_of_time.then_some(Stop::TimeLimit)) {
                return Ok(self.result.clone().stopped(stop)?);
            }
            if reported.elapsed() >= PROGRESS_EVERY {
                self.batch.drop_graphs();
                progress(self.result.sorted());
                reported = Instant::now();
            }
        }
    }
}
