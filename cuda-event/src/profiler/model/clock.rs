//! Places the device's times on the host's clock.
//!
//! Drivers do not relate the two clocks, which drift apart, and CUDA gives only f32 milliseconds.
//! So times are measured from a recent *anchor*: a stamp whose moment on the host's clock is known.
//! To get one, we record a *probe* on an idle timeline of our own and poll it. It ran between the
//! moment that it was queued, or last seen unfinished, and the moment that it was seen finished.
//!
//! The replay log's entries use another of the device's clocks. For that one, a probe also launches a
//! graph that reads it.

use super::moment::{DRIFT, Moment};
use crate::cuda::graph::OwnGraph;
use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::profiler::cuda::ReplayLog;
use crate::timeline::{BorrowedTimeline, OwnedTimeline, Stamp};
use crate::wait::Completion;
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

const RENEW_EVERY: Duration = Duration::from_millis(250);
const STALE_AFTER: Duration = Duration::from_millis(300);
/// How soon a renewal that found no usable anchor is tried again.
const RETRY_EVERY: Duration = Duration::from_millis(10);
/// How long a renewal may spin. The first gets longer, since its timeline has yet to start.
const MAX_SPIN: Duration = Duration::from_micros(200);
const MAX_FIRST_SPIN: Duration = Duration::from_millis(1);
const MAX_PROBES: usize = 8;
/// Probing stops at an anchor this good.
const GOOD_ERROR: Duration = Duration::from_micros(8);
/// With the drift until its renewal, an anchor this good keeps to the stated error.
const USABLE_ERROR: Duration = Duration::from_micros(30);

pub struct Anchor {
    pub stamp: Stamp,
    /// What the replay log's clock read, if that is the clock being anchored.
    pub log_time: u64,
    pub moment: Moment,
}

impl Anchor {
    /// Returns `None` if the stamp has no time, as when it is unfinished.
    pub fn place(&self, stamp: &Stamp) -> Option<Moment> {
        self.moment.shifted(stamp.seconds_after(&self.stamp).ok()?)
    }

    fn error_now(&self) -> Duration {
        self.moment.error + self.moment.at.elapsed() / DRIFT
    }
}

struct Probe {
    stamp: Stamp,
    earlier_log_time: u64,
    /// The last moment at which the probe is known not to have run.
    not_before: Instant,
    /// Whether an earlier renewal gave up on it, because it was stuck behind other work.
    is_delayed: bool,
}

struct Renewal {
    due: Instant,
    /// The next renewal goes on with this probe, since new ones would only pile up behind it.
    delayed: Option<Probe>,
    /// Reads the log's clock, if that is the clock being anchored.
    clock_reading: Option<OwnGraph>,
}

pub(crate) struct DeviceClock {
    timeline: OwnedTimeline,
    /// With a log, this anchors the log's clock instead of the stamps'.
    log: Option<Arc<ReplayLog>>,
    /// This is locked across calls that can block, so readers of the anchor never take it.
    renewal: Mutex<Renewal>,
    anchor: RwLock<Option<Anchor>>,
}

impl DeviceClock {
    /// Makes a clock for the device of `timeline`, and looks for its first anchor.
    pub fn new(timeline: BorrowedTimeline<'_>, log: Option<Arc<ReplayLog>>) -> Result<Self> {
        let timeline = timeline.new_beside()?;
        let stream = timeline.as_timeline().stream().filter(|_| log.is_some());
        let read_clock = |stream| OwnGraph::of(stream, || ReplayLog::queue_clock_reading(stream));
        let clock_reading = stream.map(read_clock).transpose()?;
        let renewal = Mutex::new(Renewal { due: Instant::now(), delayed: None, clock_reading });
        let clock = Self { timeline, log, renewal, anchor: RwLock::default() };
        clock.renew_within(MAX_FIRST_SPIN)?;
        Ok(clock)
    }

    /// Whether the context has been reset, which has destroyed every stamp.
    pub fn was_reset(&self) -> bool {
        let context = self.timeline.as_timeline().stream().map(|stream| stream.context());
        context.is_some_and(|context| context.is_ok_and(|context| context.was_reset()))
    }

    pub fn anchor(&self) -> RwLockReadGuard<'_, Option<Anchor>> {
        unpoisoned(self.anchor.read())
    }

    /// Whether the anchor has missed its renewal, as it does while there is nothing to place.
    pub fn is_stale(&self) -> bool {
        self.anchor().as_ref().is_some_and(|anchor| anchor.moment.at.elapsed() > STALE_AFTER)
    }

    /// Looks for a better anchor if one is due. A failure shows as spans whose start is unsure.
    pub fn renew(&self) {
        let _ = self.renew_within(MAX_SPIN);
    }

    fn renew_within(&self, spin: Duration) -> Result<()> {
        let mut renewal = unpoisoned(self.renewal.lock());
        let began = Instant::now();
        if began < renewal.due {
            return Ok(());
        }
        renewal.due = began + RETRY_EVERY;
        for _ in 0..MAX_PROBES {
            let mut probe = renewal.delayed.take().map_or_else(|| self.probe(&mut renewal), Ok)?;
            let Some(anchor) = self.watch(&mut probe, began + spin)? else {
                renewal.delayed = Some(probe);
                break;
            };
            let error = anchor.moment.error;
            self.offer(anchor);
            if error <= USABLE_ERROR {
                renewal.due = began + RENEW_EVERY;
            }
            if error <= GOOD_ERROR || began.elapsed() >= spin {
                break;
            }
        }
        Ok(())
    }

    fn log_time(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.clock())
    }

    fn probe(&self, renewal: &mut Renewal) -> Result<Probe> {
        let timeline = self.timeline.as_timeline();
        let not_before = Instant::now();
        let earlier_log_time = self.log_time();
        if let Some((graph, stream)) = renewal.clock_reading.as_mut().zip(timeline.stream()) {
            // SAFETY: its kernel uses only the log, which lives as long as the context.
            unsafe { graph.launch(stream) }?;
        }
        Ok(Probe { stamp: timeline.stamp(None)?, earlier_log_time, not_before, is_delayed: false })
    }

    /// Polls the probe until it has run. Returns `None` if it has not by the deadline.
    fn watch(&self, probe: &mut Probe, deadline: Instant) -> Result<Option<Anchor>> {
        loop {
            let asked = Instant::now();
            if probe.stamp.is_complete()? {
                // Other profilers overwrite the reading, so it is taken before the moment ends.
                let log_time = self.log_time();
                let moment = Moment::between(probe.not_before, Instant::now());
                return Ok(Some(Anchor { stamp: probe.stamp.clone(), log_time, moment }));
            }
            // A query lags the device a little, so "unfinished" is not quite proof. It is used only
            // for a delayed probe, where the moment of queuing would say much less.
            probe.is_delayed |= asked >= deadline;
            if probe.is_delayed && self.log_time() == probe.earlier_log_time {
                probe.not_before = asked;
            }
            if asked >= deadline {
                return Ok(None);
            }
        }
    }

    /// Keeps the new anchor unless the old one is still the better.
    fn offer(&self, new: Anchor) {
        let mut anchor = unpoisoned(self.anchor.write());
        let is_better = anchor.as_ref().is_none_or(|old| new.moment.error <= old.error_now());
        let unused = if is_better { anchor.replace(new) } else { Some(new) };
        // Destroying an event can block, so the lock goes first.
        drop(anchor);
        drop(unused);
    }
}

#[test]
fn the_error_of_a_moment_covers_drift_and_f32_rounding_at_any_distance() {
    let epoch = Instant::now();
    let mut random = fastrand::Rng::with_seed(1);
    let at = |seconds: f64| epoch + Duration::from_secs_f64(seconds);
    for _ in 0..100_000 {
        let anchored = random.f64() * 86_400.0;
        let distance = 3600.0 * random.f64().powi(16);
        let width = 2.0 * USABLE_ERROR.as_secs_f64();
        let share = random.f64();
        let earliest = 1.0 + anchored - share * width;
        let driver_ms = (distance * (1.0 + 23e-6) * 1e3) as f32;
        let anchor = Moment::between(at(earliest), at(earliest + width));
        let placed = anchor.shifted(f64::from(driver_ms) / 1e3).unwrap();
        let error = (placed.at - epoch).abs_diff(at(1.0 + anchored + distance) - epoch);
        assert!(error <= placed.error + Duration::from_nanos(3), "{error:?} at {distance} s");
        assert!(distance > 0.3 || placed.error <= super::moment::STATED_ERROR);
    }
}
