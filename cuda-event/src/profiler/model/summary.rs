//! The totals for each name.

use super::remarks::Remarks;
use super::row::Row;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

/// The totals of the scopes with one name. A nested scope also counts in those around it.
#[derive(Clone, Debug)]
pub struct Summary {
    row: Row,
    missed: u64,
}

impl Summary {
    /// Merges the rows of each name. Device scopes come first, and then the longest first.
    pub(crate) fn of(rows: &[Row], remarks: &Remarks) -> Vec<Self> {
        let mut by_name = BTreeMap::<_, Self>::new();
        for row in rows {
            let missed = if row.on_device { remarks.missed_of(&row.name) } else { 0 };
            let entry = by_name.entry((&row.name, row.on_device));
            entry
                .and_modify(|it| it.row.merge(row))
                .or_insert_with(|| Self { row: row.clone(), missed });
        }
        let mut summary: Vec<_> = by_name.into_values().collect();
        summary.sort_by_key(|it| Reverse((it.on_device(), it.total())));
        summary
    }

    /// Returns the scopes' name.
    pub fn name(&self) -> &str {
        &self.row.name
    }

    /// Returns whether these are device scopes rather than host ones.
    pub fn on_device(&self) -> bool {
        self.row.on_device
    }

    /// Returns how many there were.
    pub fn count(&self) -> u64 {
        self.row.all.count
    }

    /// Returns their total time.
    pub fn total(&self) -> Duration {
        self.row.all.total
    }

    /// Returns their mean time.
    pub fn mean(&self) -> Duration {
        self.row.all.mean().unwrap_or_default()
    }

    /// Returns the shortest time.
    pub fn min(&self) -> Duration {
        self.row.min
    }

    /// Returns the longest time.
    pub fn max(&self) -> Duration {
        self.row.max
    }

    /// Returns a time by nearest rank, to within 0.5%. `percent` is clamped to 0 to 100.
    pub fn percentile(&self, percent: f64) -> Duration {
        self.row.percentile(percent)
    }

    /// Returns the part of [`total`](Self::total) that was [bound by the host](crate::Span::host_bound).
    ///
    /// Spans for which that is unknown are taken to be like the rest. If they have most of the
    /// time, this is `None`.
    pub fn host_bound(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.row.host_bound_share()? * self.total().as_secs_f64()).ok()
    }

    /// Returns the mean time that the host kept the scopes open, or `None` for replays.
    pub fn host_mean(&self) -> Option<Duration> {
        self.row.on_host.mean()
    }

    /// Returns whether the scopes may be [timed in only some steps](crate::Scope::mark_sampled).
    pub fn is_sampled(&self) -> bool {
        self.row.is_sampled
    }

    /// Returns how many more were [counted as missed](crate::Profiler::count_missed).
    pub fn missed(&self) -> u64 {
        self.missed
    }
}
