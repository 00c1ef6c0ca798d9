//! Takes one sample: a batch's time with its calls, less its time without them.

use super::cuda::BatchGraph;
use super::hooks::{Hooks, QueueWork, Replay};
use super::sampler::{Cache, Interval, Sampler, Stage};
use crate::error::{Error, Result};
use std::time::{Duration, Instant};

/// After a flush, a launch takes up to 0.5 µs longer depending on its place in a cycle of this many.
const LAUNCH_CYCLE: u32 = 4;

/// Times are in seconds, for the whole batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    /// What the calls added. Noise can make it negative.
    pub device: f64,
    /// The time that was not the calls', which has been taken off.
    pub reference: f64,
    /// The host's time in the closure.
    pub host: f64,
    /// The host's time to queue everything.
    pub queuing: f64,
    pub clock_mhz: Option<u32>,
}

impl Sample {
    pub fn total(&self) -> f64 {
        self.device + self.reference
    }
}

/// Whether a batch has the calls, or only what comes before each.
#[derive(Clone, Copy, PartialEq)]
enum Calls {
    Without,
    With,
}

enum Graph<'a, E> {
    Ours(BatchGraph<'a>),
    Theirs(Replay<E>),
}

impl<E: From<Error>> Graph<'_, E> {
    fn launch(&mut self) -> Result<(), E> {
        match self {
            Self::Ours(graph) => Ok(graph.launch()?),
            Self::Theirs(replay) => replay(),
        }
    }
}

pub(crate) struct Batch<'a, E> {
    pub size: u32,
    pub cache: Cache,
    /// Whether an untimed call comes first, to undo what other work has done to the device.
    pub leads_in: bool,
    sampler: &'a Sampler<'a>,
    queue_work: QueueWork<'a, E>,
    /// The graphs without the calls and with them.
    graphs: Option<[Graph<'a, E>; 2]>,
    /// The seconds in the closure when the batch was last queued or captured.
    host: f64,
}

impl<'a, E: From<Error>> Batch<'a, E> {
    pub fn new(sampler: &'a Sampler<'a>, queue_work: QueueWork<'a, E>) -> Self {
        Self {
            size: 1,
            cache: Cache::Warm,
            leads_in: false,
            sampler,
            queue_work,
            graphs: None,
            host: 0.0,
        }
    }

    /// Whether the calls added no work to the graph that the last sample replayed.
    pub fn graph_is_empty(&self) -> bool {
        let Some([Graph::Ours(without), Graph::Ours(with)]) = &self.graphs else { return false };
        with.work <= without.work
    }

    /// Makes the next sample capture new graphs, if the method has them.
    ///
    /// This must come before any of the user's code runs, which could free what they use.
    pub fn drop_graphs(&mut self) {
        self.graphs = None;
    }

    /// Returns `None` if a hold expired.
    pub fn sample(
        &mut self,
        hooks: &mut Hooks<'_, E>,
        hold_limit: Option<Duration>,
    ) -> Result<Option<Sample>, E> {
        if self.sampler.settings.graph && self.graphs.is_none() {
            self.capture_both(hooks)?;
        }
        let mut beside_flushes = 0.0;
        if self.sampler.kernels.is_some() || hooks.setup.is_some() {
            let Some(without) = self.time(hooks, Calls::Without, hold_limit)? else {
                return Ok(None);
            };
            beside_flushes = without.device - self.sampler.seconds_flushing(self.cache);
        }
        let Some(with) = self.time(hooks, Calls::With, hold_limit)? else { return Ok(None) };
        let reference = beside_flushes + self.sampler.seconds_flushing(self.cache);
        Ok(Some(Sample {
            device: with.device - reference,
            reference,
            host: self.host,
            queuing: with.host,
            clock_mhz: with.clock_mhz,
        }))
    }

    /// Queues the calls with nothing of ours between them, which could hide work that they leave.
    pub fn queue_calls_alone(&mut self, hooks: &mut Hooks<'_, E>) -> Result<(), E> {
        self.drop_graphs();
        // Work that escapes a capture runs at once, and is then all that the device has to do.
        let is_ours = self.sampler.settings.graph && hooks.capture.is_none();
        let _discarded = is_ours.then(|| self.sampler.begin_capture()).transpose()?;
        (0..self.size).try_for_each(|_| {
            hooks.setup.as_mut().map_or(Ok(()), |setup| setup())?;
            (self.queue_work)()
        })
    }

    fn time(
        &mut self,
        hooks: &mut Hooks<'_, E>,
        calls: Calls,
        hold_limit: Option<Duration>,
    ) -> Result<Option<Interval>, E> {
        let sampler = self.sampler;
        sampler.time(hold_limit, |stage| {
            if stage == Stage::Timed || self.leads_in && calls == Calls::With {
                let count = if stage == Stage::Timed { self.size } else { 1 };
                match &mut self.graphs {
                    Some(graphs) => graphs[calls as usize].launch()?,
                    None => self.queue(&mut hooks.setup, calls, count)?,
                }
            }
            if stage == Stage::LeadIn { Ok(sampler.end_lead_in(self.cache)?) } else { Ok(()) }
        })
    }

    fn queue(
        &mut self,
        setup: &mut Option<QueueWork<'_, E>>,
        calls: Calls,
        count: u32,
    ) -> Result<(), E> {
        self.host = 0.0;
        for call in 1..=count {
            // One more launch now and then moves the calls through every place in the cycle.
            if self.cache == Cache::Cold && !self.sampler.settings.graph && call % LAUNCH_CYCLE == 0
            {
                self.sampler.separate_calls(Cache::Warm)?;
            }
            setup.as_mut().map_or(Ok(()), |setup| setup())?;
            self.sampler.separate_calls(self.cache)?;
            if calls == Calls::With {
                let began = Instant::now();
                (self.queue_work)()?;
                self.host += began.elapsed().as_secs_f64();
            }
        }
        Ok(())
    }

    fn capture_both(&mut self, hooks: &mut Hooks<'_, E>) -> Result<(), E> {
        let mut graphs = [self.capture(hooks, Calls::Without)?, self.capture(hooks, Calls::With)?];
        // The first launch also uploads a graph, which may wait for a held stream.
        self.sampler.time(None, |stage| match stage {
            Stage::LeadIn => Ok(()),
            Stage::Timed => graphs.iter_mut().try_for_each(Graph::launch),
        })?;
        self.graphs = Some(graphs);
        Ok(())
    }

    fn capture(&mut self, hooks: &mut Hooks<'_, E>, calls: Calls) -> Result<Graph<'a, E>, E> {
        let size = self.size;
        if let Some(capture) = &mut hooks.capture {
            return capture(&mut || self.queue(&mut hooks.setup, calls, size)).map(Graph::Theirs);
        }
        let capture = self.sampler.begin_capture()?;
        let queued = self.queue(&mut hooks.setup, calls, size);
        // The closure's error would only repeat that of a spoiled capture, without the cure.
        if !capture.is_spoiled() {
            queued?;
        }
        Ok(Graph::Ours(capture.end()?))
    }
}
