//! Places device timestamps on the host's clock.
//!
//! Drivers do not relate the two clocks, which drift apart, and CUDA gives only f32 milliseconds.
//! So stamps are measured from a recent anchor: a stamp on an idle stream, whose host time was
//! bracketed.

use crate::backend::{OwnedTarget, Stamp};
use crate::error::Result;
use crate::lock::unpoisoned;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const RENEW_EVERY: Duration = Duration::from_millis(250);
/// Within this many seconds of an anchor, drift adds about 12 µs at most.
const NEAR: f64 = 0.5;
const GOOD_BRACKET: Duration = Duration::from_micros(15);
/// An anchor's own error is half its bracket. A wider one is taken only for want of a better.
const WIDEST_BRACKET: Duration = Duration::from_micros(60);
/// Drift widens an old anchor's bracket by one part in this many.
const AGEING: u32 = 20_000;
const MOST_TRIES: usize = 8;
/// How long a renewal may take, and the first, which starts the stream.
const RENEWAL_TIME: Duration = Duration::from_micros(200);
const FIRST_TIME: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct Anchor {
    stamp: Stamp,
    host: Instant,
    bracket: Duration,
}

pub(super) struct DeviceClock {
    pub stream: OwnedTarget,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    latest: Option<Arc<Anchor>>,
    tried: Instant,
    /// A try that is stuck behind other streams' work. More would only pile up.
    stuck: Option<Stamp>,
}

impl std::fmt::Debug for DeviceClock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DeviceClock").field("state", &self.state).finish_non_exhaustive()
    }
}

impl DeviceClock {
    pub fn new(stream: OwnedTarget) -> Result<Self> {
        let state = Mutex::new(State { latest: None, tried: Instant::now(), stuck: None });
        let clock = Self { stream, state };
        clock.renew(None, FIRST_TIME)?;
        Ok(clock)
    }

    /// Returns the latest anchor, after trying for a new one if it is time.
    pub fn anchor(&self, now: Instant) -> Result<Option<Arc<Anchor>>> {
        let mut state = unpoisoned(self.state.lock());
        if now < state.tried + RENEW_EVERY {
            return Ok(state.latest.clone());
        }
        state.tried = now;
        let stuck = state.stuck.take();
        drop(state);
        self.renew(stuck, RENEWAL_TIME)
    }

    fn renew(&self, mut stuck: Option<Stamp>, allowance: Duration) -> Result<Option<Arc<Anchor>>> {
        let (mut best, deadline) = (None::<Anchor>, Instant::now() + allowance);
        let has_finished = |stamp: &Stamp| stamp.completion().is_complete();
        if stuck.as_ref().map_or(Ok(true), has_finished)? {
            stuck = None;
        }
        for _ in 0..MOST_TRIES {
            let before = Instant::now();
            let narrowest = best.as_ref().map_or(Duration::MAX, |best| best.bracket);
            if stuck.is_some() || narrowest <= GOOD_BRACKET || before >= deadline {
                break;
            }
            let stamp = self.stream.as_target().stamp()?;
            while !has_finished(&stamp)? && Instant::now() < deadline {}
            let (finished, bracket) = (has_finished(&stamp)?, before.elapsed());
            if !finished {
                stuck = Some(stamp);
            } else if bracket < narrowest {
                best = Some(Anchor { stamp, host: before + bracket / 2, bracket });
            }
        }
        let mut state = unpoisoned(self.state.lock());
        let aged = state
            .latest
            .as_ref()
            .map_or(Duration::MAX, |old| old.bracket + old.host.elapsed() / AGEING);
        let better = best.filter(|new| new.bracket <= aged.max(WIDEST_BRACKET));
        (state.latest, state.stuck) = (better.map(Arc::new).or(state.latest.take()), stuck);
        Ok(state.latest.clone())
    }

    /// Returns the host time of a finished stamp, given the anchor from when it was queued.
    pub fn place(&self, stamp: &Stamp, before: Option<&Anchor>) -> Result<Option<Instant>> {
        let read = |anchor: &Anchor| {
            stamp.seconds_after(&anchor.stamp).map(|offset| (anchor.host, offset))
        };
        let first = before.map(read).transpose()?;
        let second = match first {
            Some((_, offset)) if offset.abs() <= NEAR => None,
            _ => self.anchor(Instant::now())?.as_deref().map(read).transpose()?,
        };
        Ok(first.or(second).map(|first| interpolate(first, second.unwrap_or(first))))
    }
}

/// Each reading is an anchor's host time, and the device's seconds from that anchor to the stamp.
fn interpolate(first: (Instant, f64), second: (Instant, f64)) -> Instant {
    let (host_span, device_span) = ((second.0 - first.0).as_secs_f64(), first.1 - second.1);
    // Over a short span, the anchors' own errors would outweigh the drift.
    let rate = if device_span > NEAR { host_span / device_span } else { 1.0 };
    let (host, offset) = if first.1.abs() <= second.1.abs() { first } else { second };
    let step = Duration::try_from_secs_f64((offset * rate).abs()).unwrap_or_default();
    if offset < 0.0 { host.checked_sub(step) } else { host.checked_add(step) }.unwrap_or(host)
}

#[test]
fn a_day_of_drift_and_f32_rounding_stays_within_50_microseconds() {
    let (epoch, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let at = |seconds: f64| epoch + Duration::from_secs_f64(seconds);
    for _ in 0..100_000 {
        let queued = 1.0 + random.f64() * 86_400.0;
        // Work runs up to a minute after it is queued, and is collected up to a day later.
        let ran = queued + 60.0 * random.f64().powi(4);
        let collected = ran + 86_400.0 * random.f64().powi(8);
        let mut reading = |anchor: f64| {
            let anchor = anchor - random.f64() * RENEW_EVERY.as_secs_f64();
            let driver_ms = ((ran - anchor) * (1.0 + 23e-6) * 1e3) as f32;
            let bracket_error = (random.f64() - 0.5) * WIDEST_BRACKET.as_secs_f64();
            (at(anchor + bracket_error), f64::from(driver_ms) / 1e3)
        };
        let (first, second) = (reading(queued), reading(collected));
        let placed = interpolate(first, if first.1 <= NEAR { first } else { second });
        let error = (placed - epoch).as_secs_f64() - ran;
        assert!(error.abs() < 50e-6, "{error} s off for {queued}, {ran}, {collected}");
    }
}
