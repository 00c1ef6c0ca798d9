//! Turns scopes whose work has finished into spans and totals.

use super::clock::Anchor;
use super::profile::{Profile, Span, Summary};
use super::rows::Row;
use super::scope::Begun;
use crate::backend::Stamp;
use crate::error::Result;
use crate::timing::interval;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MOST_NAMES: usize = 4096;

pub(super) struct Ended {
    pub host: Begun,
    pub ended: Instant,
    pub device: Option<OnDevice>,
}

pub(super) struct OnDevice {
    pub row: Arc<Row>,
    pub start: Stamp,
    pub end: Stamp,
    pub anchor: Option<Arc<Anchor>>,
    pub id: Option<u64>,
}

pub(super) struct Collector {
    epoch: Instant,
    capacity: usize,
    /// By row, with host scopes under `None`. Each finishes in order, so only its front is asked.
    waiting: BTreeMap<Option<usize>, VecDeque<Ended>>,
    spans: VecDeque<Span>,
    /// Of host scopes, then of device scopes.
    totals: [HashMap<Arc<str>, Summary>; 2],
    dropped: u64,
    unsummarised: u64,
}

impl Collector {
    pub fn new(capacity: usize, epoch: Instant) -> Self {
        let (waiting, spans, totals) = Default::default();
        Self { epoch, capacity, waiting, spans, totals, dropped: 0, unsummarised: 0 }
    }

    /// Returns how many scopes are no longer pending, and the first fault.
    pub fn collect(&mut self, arrivals: Vec<Ended>) -> (usize, Result<()>) {
        let mut waiting = std::mem::take(&mut self.waiting);
        for scope in arrivals {
            let row = scope.device.as_ref().map(|device| device.row.index);
            waiting.entry(row).or_default().push_back(scope);
        }
        let (mut settled, mut outcome) = (0, Ok(()));
        waiting.retain(|_, scopes| {
            while let Some(placed) = scopes.front().and_then(|scope| scope.interval().transpose()) {
                match (placed, scopes.pop_front()) {
                    (Ok(interval), Some(scope)) => self.keep(scope, interval),
                    (failed, _) => {
                        self.dropped += 1;
                        outcome = outcome.clone().and(failed.map(drop));
                    }
                }
                settled += 1;
            }
            !scopes.is_empty()
        });
        self.waiting = waiting;
        (settled, outcome)
    }

    fn keep(&mut self, scope: Ended, interval: Range<Instant>) {
        let (Ended { host, ended, device }, duration) = (scope, interval.end - interval.start);
        let name = self.add_to_totals(&host.name, device.is_some(), duration);
        self.spans.push_back(Span {
            name,
            track: device.as_ref().map(|device| (device.row.index, device.row.name.clone())),
            start: interval.start - self.epoch,
            duration,
            host_start: host.began - self.epoch,
            host_duration: ended - host.began,
            thread: host.thread,
            id: device.and_then(|device| device.id),
            causes: host.causes.into(),
        });
        if self.spans.len() > self.capacity {
            self.spans.pop_front();
            self.dropped += 1;
        }
    }

    fn add_to_totals(&mut self, name: &str, on_device: bool, duration: Duration) -> Arc<str> {
        let totals = &mut self.totals[usize::from(on_device)];
        if let Some(summary) = totals.get_mut(name) {
            summary.add(duration);
            return summary.name.clone();
        }
        let name = Arc::<str>::from(name);
        if totals.len() < MOST_NAMES {
            totals.insert(name.clone(), Summary::first(name.clone(), on_device, duration));
        } else {
            self.unsummarised += 1;
        }
        name
    }

    pub fn unfinished(&self) -> Vec<Stamp> {
        let scopes = self.waiting.values().flatten();
        scopes.filter_map(|scope| Some(scope.device.as_ref()?.end.clone())).collect()
    }

    pub fn profile(&self, refused: u64, pending: usize) -> Profile {
        let mut summary: Vec<Summary> =
            self.totals.iter().flat_map(HashMap::values).cloned().collect();
        summary
            .sort_by(|a, b| (b.on_device, b.total, &a.name).cmp(&(a.on_device, a.total, &b.name)));
        Profile {
            epoch: self.epoch,
            spans: self.spans.iter().cloned().collect(),
            summary,
            dropped: self.dropped + refused,
            unsummarised: self.unsummarised,
            pending,
        }
    }
}

impl Ended {
    /// Returns `None` while the work is unfinished. The length never comes from an anchor.
    fn interval(&self) -> Result<Option<Range<Instant>>> {
        let Some(device) = &self.device else { return Ok(Some(self.host.began..self.ended)) };
        if !device.end.completion().is_complete()? {
            return Ok(None);
        }
        let duration = interval::length(&device.start, &device.end, "Profiler::collect")?;
        let start = device.row.clock.place(&device.start, device.anchor.as_deref())?;
        let start = start.unwrap_or(self.host.began);
        Ok(Some(start..start + duration))
    }
}
