//! What a profiler's handles and threads share: the inbox, the devices' progress, and the store.
//!
//! A *round* of collection moves boundaries from the inbox to `progress`, which asks the driver
//! about them and makes spans, and then moves those to `store`. Any thread may run one. Where two
//! locks are held, the order is `store`, then `progress`, then any other.

use super::store::Store;
use crate::error::Result;
use crate::os::fork::HomeProcess;
use crate::os::lock::unpoisoned;
use crate::profiler::follow::Progress;
use crate::profiler::inbox::{Activity, BoundaryInbox, HostInbox, UnrecordedEnds};
use crate::profiler::model::{Device, Remarks, TrackTable};
use crate::timeline::BorrowedTimeline;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub struct Pipeline {
    epoch: Instant,
    /// This is asked before any lock is taken. Tracks need a driver, so they use `fork::check`.
    pub home: HomeProcess,
    enabled: AtomicBool,
    pub activity: Activity,
    pub tracks: Mutex<TrackTable>,
    pub boundaries: BoundaryInbox,
    pub unrecorded_ends: UnrecordedEnds,
    /// The thread that was marking streams for a wait when that wait gave up.
    pub late_marking: Mutex<Option<JoinHandle<Result<()>>>>,
    pub host_scopes: HostInbox,
    remarks: Mutex<Remarks>,
    /// This is never locked across a driver call that can block, so a stall can always be reported.
    progress: Mutex<Progress>,
    store: Mutex<Store>,
}

/// A finished round of collection. The store stays locked, so that it can be read as it was left.
pub struct Round<'a> {
    pub store: MutexGuard<'a, Store>,
    pub host_spans: usize,
}

impl Pipeline {
    pub fn new(capacity: usize) -> Self {
        let epoch = Instant::now();
        Self {
            epoch,
            home: HomeProcess::default(),
            enabled: AtomicBool::new(true),
            activity: Activity::default(),
            tracks: Mutex::default(),
            boundaries: BoundaryInbox::default(),
            unrecorded_ends: UnrecordedEnds::default(),
            late_marking: Mutex::default(),
            host_scopes: HostInbox::new(capacity, epoch),
            remarks: Mutex::default(),
            progress: Mutex::new(Progress::new(epoch)),
            store: Mutex::new(Store::new(capacity)),
        }
    }

    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.enabled.load(Relaxed)
    }

    /// Replays write to the log even while the profiler is off, so a switch passes over the log.
    pub fn set_enabled(&self, enabled: bool) {
        let mut progress = self.advance();
        if self.enabled.swap(enabled, Relaxed) != enabled {
            progress.devices.iter_mut().for_each(|device| device.skip_replays());
        }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        unpoisoned(self.progress.lock())
    }

    pub fn remarks(&self) -> MutexGuard<'_, Remarks> {
        unpoisoned(self.remarks.lock())
    }

    /// Returns the timeline's device, which is added if it is new.
    pub fn device_of(&self, timeline: BorrowedTimeline<'_>) -> Result<Arc<Device>> {
        let id = timeline.device()?;
        if let Some(known) = self.progress().find_device(id) {
            return Ok(known);
        }
        // Making a device can block, and so can dropping it, so both happen outside the lock.
        let device = Arc::new(Device::new(id, timeline)?);
        Ok(self.progress().add_device(&device))
    }

    /// Visits the devices whose clocks are worth renewing.
    pub fn for_devices_in_use(&self, visit: impl FnMut(&Arc<Device>)) {
        let has_new_boundaries = self.boundaries.has_new();
        let progress = self.progress();
        let in_use = progress.devices.iter().filter(|it| {
            has_new_boundaries || it.is_in_use() || self.is_enabled() && it.has_unread_entries()
        });
        in_use.map(|it| &it.device).for_each(visit);
    }

    /// Waits for the collector to renew the clocks, if it has just been woken, or if there is news
    /// to place after a rest. Another thread calls this before it runs a round.
    pub fn wait_for_clocks(&self, limit: Duration) {
        let mut is_stale = false;
        self.for_devices_in_use(|device| is_stale |= device.has_stale_clock());
        if is_stale {
            self.activity.wake();
        }
        self.activity.wait_for_renewal(limit);
    }

    /// Brings `progress` up to date. It makes no driver call that can block.
    pub fn advance(&self) -> MutexGuard<'_, Progress> {
        let mut progress = self.progress();
        let faults = progress.faults();
        progress.advance(&self.boundaries, self.is_enabled(), Instant::now);
        if progress.faults() > faults {
            // The watchdogs may be idle, and must report the fault.
            self.activity.wake();
        }
        progress
    }

    pub fn collect(&self) -> Round<'_> {
        let mut store = unpoisoned(self.store.lock());
        let mut progress = self.advance();
        let spans = take(&mut progress.findings.spans);
        let dropped = take(&mut progress.findings.dropped) + self.boundaries.take_dropped();
        drop(progress);
        store.add(spans, dropped);
        let mut host_spans = 0;
        for batch in self.host_scopes.drain() {
            host_spans += batch.spans.len();
            store.add_host_batch(batch);
        }
        Round { store, host_spans }
    }

    pub fn has_work(&self) -> bool {
        if self.boundaries.has_work() || !self.host_scopes.is_empty() {
            return true;
        }
        let progress = self.progress();
        !progress.findings.finished_stamps.is_empty()
            || progress.devices.iter().any(|device| device.needs_polling(self.is_enabled()))
    }

    /// Gives the hooks their last spans, and lets go of everything that belongs to a driver. Threads
    /// of subscriptions may still hold `self`, but no track is left to add anything.
    pub(super) fn shut_down(&self) {
        self.collect().store.hooks.clear();
        self.unrecorded_ends.clear();
        let _dropped_unlocked = std::mem::replace(&mut *self.progress(), Progress::new(self.epoch));
    }
}
