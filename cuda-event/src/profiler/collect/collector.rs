//! The thread that collects, so that launching threads need not, and the handle that owns it.
//!
//! That thread alone renews the clocks and drops finished stamps. Both can block in the driver, so
//! it does them outside the locks that a report of a stall needs.

use super::pipeline::Pipeline;
use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::os::threads::{self, DriverAccess};
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(10);
/// After a round with this many stamps, the next comes sooner. Once the pool of events runs dry,
/// launching threads create more, and destroying those slows them tenfold.
const BUSY_ROUND: usize = 256;
const MIN_PERIOD: Duration = Duration::from_micros(250);
/// Host scopes hold no events, so they count for less.
const HOST_SCOPES_PER_STAMP: usize = 8;
/// Waking the thread costs a launching thread a system call, so it stays awake through short gaps.
const STAY_AWAKE: Duration = Duration::from_millis(50);

/// Profilers and tracks share this, and its thread ends when the last of them is gone. Our threads
/// share only the pipeline, so they do not keep it alive.
pub struct Collector {
    pub pipeline: Arc<Pipeline>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Collector {
    pub fn new(capacity: usize) -> Self {
        Self { pipeline: Arc::new(Pipeline::new(capacity)), thread: Mutex::default() }
    }

    /// Starts the thread, unless it runs already.
    pub fn start_thread(&self) -> Result<()> {
        self.pipeline.home.settle_here();
        let mut thread = unpoisoned(self.thread.lock());
        if thread.is_none() {
            let pipeline = self.pipeline.clone();
            *thread = Some(threads::spawn("cuda-event-prof", move || run(&pipeline))?);
        }
        Ok(())
    }

    /// Call this after leaving something in the inbox.
    #[inline]
    pub fn wake_if_idle(&self) {
        // If the thread cannot start, the next scope tries again, and snapshots still collect.
        if !self.pipeline.activity.is_awake() && self.start_thread().is_ok() {
            self.pipeline.activity.wake();
        }
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let thread = unpoisoned(self.thread.get_mut()).take();
        if self.pipeline.home.is_elsewhere() {
            return std::mem::forget((thread, self.pipeline.clone()));
        }
        self.pipeline.activity.close();
        // `Context::from_raw` lets the context be destroyed as soon as this drop returns.
        thread.into_iter().for_each(threads::join);
        self.pipeline.shut_down();
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}

fn run(pipeline: &Pipeline) {
    let activity = &pipeline.activity;
    let never_cancelled = AtomicBool::new(false);
    let mut wakes = 0;
    let mut period = PERIOD;
    let mut last_work = Instant::now();
    while activity.wait_until_awake(wakes, &never_cancelled) {
        let Some(driver_access) = DriverAccess::begin() else { return };
        wakes = activity.wakes();
        let mut devices = Vec::new();
        pipeline.for_devices_in_use(|device| devices.push(device.clone()));
        devices.into_iter().for_each(|device| device.renew_clocks());
        activity.note_renewal(wakes);
        let host_spans = pipeline.collect().host_spans;
        let stamps = std::mem::take(&mut pipeline.progress().findings.finished_stamps);
        let load = stamps.len() + host_spans.div_ceil(HOST_SCOPES_PER_STAMP);
        drop(stamps);
        drop(driver_access);

        period = next_period(period, load);
        if load > 0 || pipeline.has_work() {
            last_work = Instant::now();
        }
        if last_work.elapsed() < STAY_AWAKE {
            activity.sleep(period, Some(wakes), &never_cancelled);
        } else {
            activity.go_idle_unless(|| pipeline.has_work());
        }
    }
}

/// Aims at rounds of `BUSY_ROUND` stamps, and slows down gradually after a burst.
fn next_period(period: Duration, load: usize) -> Duration {
    let wanted = period.mul_f64(BUSY_ROUND as f64 / load.max(1) as f64);
    wanted.min(2 * period).clamp(MIN_PERIOD, PERIOD)
}

#[test]
fn at_any_steady_rate_a_round_soon_fits_the_pool() {
    for stamps_per_second in [0.0, 1e3, 1e5, 1e6] {
        let load = |period: Duration| (period.as_secs_f64() * stamps_per_second) as usize;
        for first in [MIN_PERIOD, PERIOD] {
            let period = (0..8).fold(first, |period, _| next_period(period, load(period)));
            assert!(load(period) <= BUSY_ROUND + 2, "{period:?}");
            assert!(period == PERIOD || load(period) >= BUSY_ROUND - 2, "{period:?}");
        }
    }
}
