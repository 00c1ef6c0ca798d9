//! What a profiler has collected.

use crate::error::Error;
use crate::profiler::collect::Collected;
use crate::profiler::follow::Progress;
use crate::profiler::model::{Remarks, Row, Running, Span, Summary};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

/// A copy of what a [`Profiler`](crate::Profiler) has collected. `Display` gives it as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) epoch: Instant,
    pub(crate) wall_clock_epoch: SystemTime,
    #[cfg_attr(not(feature = "trace"), allow(dead_code))]
    pub(crate) process_name: Option<String>,
    pub(crate) spans: Vec<Span>,
    /// There is one for each path, and `summary` has them merged by name.
    pub(crate) rows: Vec<Row>,
    pub(crate) summary: Vec<Summary>,
    pub(crate) remarks: Remarks,
    pub(crate) running: Vec<Running>,
    pub(crate) dropped: u64,
    pub(crate) unsummarised: u64,
    pub(crate) pending: usize,
    pub(crate) error: Option<Error>,
    pub(crate) first_format: Option<Arc<FirstFormat>>,
}

/// What a profile of format 1 holds only as finished output.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "trace", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct FirstFormat {
    /// The lines under its table that no figure can give again, such as the running scopes.
    pub lines: Vec<String>,
    /// Its trace's events, one a line. Only they have the threads, the host's times and the arrows.
    #[cfg_attr(not(feature = "trace"), expect(dead_code))]
    pub events: String,
}

/// Returns a profile with nothing but the summary, which is small to store.
pub fn summary_alone(profile: &Profile) -> Profile {
    Profile {
        process_name: None,
        spans: Vec::new(),
        rows: profile.rows.clone(),
        summary: profile.summary.clone(),
        remarks: profile.remarks.clone(),
        running: Vec::new(),
        error: None,
        first_format: None,
        ..*profile
    }
}

impl Profile {
    pub(crate) fn new(collected: Collected, remarks: Remarks, progress: &Progress) -> Self {
        let epoch = progress.findings.epoch;
        let now = Instant::now();
        let fault = progress.devices.iter().find_map(|device| device.fault.as_ref());
        let unsummarised = collected.totals.unsummarised();
        let rows = collected.totals.into_rows();
        Self {
            epoch,
            wall_clock_epoch: SystemTime::now() - (now - epoch),
            process_name: None,
            spans: collected.spans.into(),
            summary: Summary::of(&rows, &remarks),
            rows,
            remarks,
            running: progress.running(now),
            dropped: collected.dropped,
            unsummarised,
            pending: progress.unfinished_ends().count(),
            error: fault.map(|fault| &fault.error).or(progress.findings.error.as_ref()).cloned(),
            first_format: None,
        }
    }

    /// Returns the moment that spans are measured from. A loaded profile takes it from the wall clock.
    pub fn epoch(&self) -> Instant {
        self.epoch
    }

    /// Returns [`epoch`](Self::epoch) on the wall clock, as that was set when this was taken.
    pub fn wall_clock_epoch(&self) -> SystemTime {
        self.wall_clock_epoch
    }

    #[cfg(feature = "trace")]
    pub(crate) fn unix_epoch(&self) -> std::time::Duration {
        self.wall_clock_epoch.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }

    /// Returns the spans, in the order that they were collected.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Returns totals for each name: device scopes first, and the longest first.
    pub fn summary(&self) -> &[Summary] {
        &self.summary
    }

    /// Returns the scopes that had started on the device and not ended.
    pub fn running(&self) -> &[Running] {
        &self.running
    }

    /// Returns how many scopes are missing from [`spans`](Self::spans): the oldest beyond the
    /// capacity, those that started while 65,536 were unfinished, those that met an error, and
    /// replays that outran collection.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Returns each name and reason given to [`count_missed`](crate::Profiler::count_missed), with its count.
    pub fn missed(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        self.remarks.missed()
    }

    /// Returns the fault of a device, or else the first error that cost a span since the last drain.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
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
