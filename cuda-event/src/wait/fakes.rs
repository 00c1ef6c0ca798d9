//! A clock and a piece of work for tests that need no driver and no real time.

use super::clock::Clock;
use super::{Position, Source, StreamHistory};
use crate::error::Result;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const POLL_COST: Duration = Duration::from_micros(1);
const WAKE_COST: Duration = Duration::from_micros(5);

/// Time passes only in polls and sleeps, which overshoot as a real machine's do.
#[derive(Clone)]
pub struct FakeClock(Arc<Mutex<(Instant, Duration)>>);

impl FakeClock {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new((Instant::now(), Duration::ZERO))))
    }

    pub fn cpu(&self) -> Duration {
        self.0.lock().unwrap().1
    }

    pub fn pass(&self, time: Duration, cpu: Duration) {
        let (now, used) = &mut *self.0.lock().unwrap();
        (*now, *used) = (*now + time, *used + cpu);
    }
}

impl Clock for FakeClock {
    fn now(&self) -> Instant {
        self.0.lock().unwrap().0
    }

    fn sleep(&mut self, duration: Duration) {
        self.pass(duration + WAKE_COST + (duration / 12).min(Duration::from_micros(80)), WAKE_COST);
    }
}

pub struct FakeWork {
    clock: FakeClock,
    lane: Arc<StreamHistory>,
    position: Position,
    pub end: Instant,
}

impl FakeWork {
    pub fn queue(clock: &FakeClock, lane: &Arc<StreamHistory>, end: Instant) -> Self {
        let ((), mut position) = lane.enter(|| ());
        position.queued = position.queued.map(|_| clock.now());
        Self { clock: clock.clone(), lane: lane.clone(), position, end }
    }
}

impl Source for FakeWork {
    fn query(&self) -> Result<bool> {
        self.clock.pass(POLL_COST, POLL_COST);
        Ok(self.clock.now() >= self.end)
    }

    fn position(&self) -> Option<(&StreamHistory, &Position)> {
        Some((&self.lane, &self.position))
    }
}
