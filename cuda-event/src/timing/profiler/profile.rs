//! What a profiler has collected.

use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

/// A copy of what a [`Profiler`](crate::Profiler) has collected. `Display` gives its summary table.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) epoch: Instant,
    pub(super) spans: Vec<Span>,
    pub(super) summary: Vec<Summary>,
    pub(super) dropped: u64,
    pub(super) unsummarised: u64,
    pub(super) pending: usize,
}

impl Profile {
    /// Returns the moment that spans are measured from.
    pub fn epoch(&self) -> Instant {
        self.epoch
    }

    /// Returns the spans, in the order that they were collected.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Returns totals for each name: device scopes first, and the longest first.
    pub fn summary(&self) -> &[Summary] {
        &self.summary
    }

    /// Returns how many scopes are missing from [`spans`](Self::spans): the oldest beyond the
    /// capacity, those that ended while 65,536 were unfinished, and those that met a fault.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Returns how many spans the summary leaves out, because it already had 4,096 names.
    pub fn unsummarised(&self) -> u64 {
        self.unsummarised
    }

    /// Returns how many scopes had ended on the host, but not yet on the device.
    pub fn pending(&self) -> usize {
        self.pending
    }
}

/// One finished scope.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "trace"), allow(dead_code))]
pub struct Span {
    pub(super) name: Arc<str>,
    /// The row's index and name.
    pub(super) track: Option<(usize, Arc<str>)>,
    pub(super) start: Duration,
    pub(super) duration: Duration,
    pub(super) host_start: Duration,
    pub(super) host_duration: Duration,
    pub(super) thread: Thread,
    pub(super) id: Option<u64>,
    pub(super) causes: Box<[u64]>,
}

impl Span {
    /// Returns the scope's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns its track's name, or `None` for a host scope.
    pub fn track(&self) -> Option<&str> {
        self.track.as_ref().map(|(_, name)| &**name)
    }

    /// Returns when the work started, on the host's clock since [`Profile::epoch`].
    pub fn start(&self) -> Duration {
        self.start
    }

    /// Returns how long the work took.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Returns when the host opened the scope, since [`Profile::epoch`].
    pub fn host_start(&self) -> Duration {
        self.host_start
    }

    /// Returns how long the host kept the scope open.
    pub fn host_duration(&self) -> Duration {
        self.host_duration
    }
}

/// The totals of the scopes with one name. A nested scope also counts in those around it.
#[derive(Clone, Debug)]
pub struct Summary {
    pub(super) name: Arc<str>,
    pub(super) on_device: bool,
    pub(super) total: Duration,
    count: u64,
    min: Duration,
    max: Duration,
}

impl Summary {
    pub(super) fn first(name: Arc<str>, on_device: bool, time: Duration) -> Self {
        Self { name, on_device, total: time, count: 1, min: time, max: time }
    }

    pub(super) fn add(&mut self, time: Duration) {
        (self.count, self.total) = (self.count + 1, self.total.saturating_add(time));
        (self.min, self.max) = (self.min.min(time), self.max.max(time));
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
}
