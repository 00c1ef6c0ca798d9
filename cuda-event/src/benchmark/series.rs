//! Samples one closure: warms it up, sizes its batch, and falls back to plainer methods.

use super::cuda::BatchGraph;
use super::measurement::{Measurement, Method};
use super::sampler::{MIN_HOLD, Sample, Sampler};
use crate::error::{Error, Result};
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(10);
const BATCH_LENGTH: Duration = Duration::from_millis(5);
/// A batch shares the cost of its two timestamps among this many calls at most.
const MAX_BATCH: u32 = 32;

pub(crate) type QueueWork<'a, E> = &'a mut dyn FnMut() -> Result<(), E>;

pub(crate) struct Series<'a, E> {
    pub result: Measurement,
    sampler: &'a Sampler<'a>,
    queue_work: QueueWork<'a, E>,
    /// The fewest seconds that the host needed to queue one call.
    host_per_call: f64,
    graph: Option<Graph<'a>>,
}

struct Graph<'a> {
    replay: BatchGraph<'a>,
    /// The seconds that the host spent in the closure to capture it.
    host: f64,
}

impl<'a, E: From<Error>> Series<'a, E> {
    /// Runs unheld, since loading a kernel waits for the device, and then sizes the batch.
    pub fn warmed_up(sampler: &'a Sampler<'a>, queue_work: QueueWork<'a, E>) -> Result<Self, E> {
        let settings = sampler.settings;
        let method = match (settings.graph, sampler.can_hold) {
            (true, _) => Method::Graph,
            (false, true) => Method::Held,
            (false, false) => Method::Unheld,
        };
        let mut series = Self {
            result: Measurement::new(settings, sampler.baseline, method),
            sampler,
            queue_work,
            host_per_call: f64::INFINITY,
            graph: None,
        };
        let began = Instant::now();
        let mut calls = 0;
        let mut device = f64::INFINITY;
        while calls < 2 || began.elapsed() < WARM_UP.min(settings.time_limit) {
            if let Some(sample) = series.run_batch(None)? {
                device = device.min(sample.device);
                series.host_per_call = series.host_per_call.min(sample.host);
            }
            calls += 1;
        }
        let call = if settings.graph { device } else { device.max(series.host_per_call) };
        let largest = if settings.cold_l2 { 1 } else { MAX_BATCH };
        let fitting = ((BATCH_LENGTH.as_secs_f64() / call) as u32).clamp(1, largest);
        series.restart(settings.batch.unwrap_or(fitting));
        Ok(series)
    }

    /// Forgets the samples so far.
    pub fn restart(&mut self, batch: u32) {
        self.result.batch = batch;
        self.result.clear();
        self.drop_graph();
    }

    /// Starts again with a plainer method, after a hold has expired.
    pub fn fall_back(&mut self) {
        if self.result.batch == 1 {
            self.result.method = Method::Unheld;
        }
        self.restart(1);
    }

    /// Makes the next sample capture a new graph, if the method has one.
    ///
    /// This must come before any of the user's code runs, which could free what the graph uses.
    pub fn drop_graph(&mut self) {
        self.graph = None;
    }

    /// Adds a sample to the result. Returns false if the hold expired instead.
    pub fn add_sample(&mut self) -> Result<bool, E> {
        let queuing = Duration::from_secs_f64(self.host_per_call) * self.result.batch;
        let hold_limit = MIN_HOLD.max(4 * queuing);
        let sample = match self.result.method {
            Method::Held => self.run_batch(Some(hold_limit))?,
            Method::Unheld => self.run_batch(None)?,
            Method::Graph => self.sample_graph()?,
        };
        let Some(sample) = sample else { return Ok(false) };
        if self.result.samples.is_empty() {
            self.result.overhang = self.find_overhang(hold_limit)?;
        }
        self.result.add(sample);
        Ok(true)
    }

    fn sample_graph(&mut self) -> Result<Option<Sample>, E> {
        if self.graph.is_none() {
            // The first launch also uploads the graph.
            self.run_batch(None)?;
        }
        match self.run_batch(Some(MIN_HOLD))? {
            // Without the hold, only one launch call is added to the whole batch.
            None => self.run_batch(None),
            held => Ok(held),
        }
    }

    fn find_overhang(&mut self, hold_limit: Duration) -> Result<f64, E> {
        let sampler = self.sampler;
        let method = self.result.method;
        if sampler.settings.check_other_streams {
            self.drop_graph();
        }
        sampler.overhang((method != Method::Unheld).then_some(hold_limit), || {
            // Work that escapes a capture runs at once, and is then all that the device has to do.
            let _discarded =
                (method == Method::Graph).then(|| sampler.begin_capture()).transpose()?;
            self.call_closure()
        })
    }

    fn run_batch(&mut self, hold_limit: Option<Duration>) -> Result<Option<Sample>, E> {
        let sampler = self.sampler;
        if self.result.method != Method::Graph {
            return sampler.sample(hold_limit, || self.call_closure());
        }
        let graph = self.graph.take().map_or_else(|| self.capture(), Ok)?;
        let Graph { replay, host } = self.graph.insert(graph);
        let sample = sampler.sample(hold_limit, || replay.launch())?;
        Ok(sample.map(|sample| Sample { host: *host, ..sample }))
    }

    fn capture(&mut self) -> Result<Graph<'a>, E> {
        let capture = self.sampler.begin_capture()?;
        let began = Instant::now();
        let queued = self.call_closure();
        let host = began.elapsed().as_secs_f64();
        // The closure's error would only repeat that of a spoiled capture, without the cure.
        if !capture.is_spoiled() {
            queued?;
        }
        let replay = capture.end()?;
        self.result.graph_is_empty = replay.is_empty;
        Ok(Graph { replay, host })
    }

    fn call_closure(&mut self) -> Result<(), E> {
        (0..self.result.batch).try_for_each(|_| (self.queue_work)())
    }
}
