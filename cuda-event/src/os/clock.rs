//! Time and sleep, behind a trait so that the pacer can be tested with a fake.

use super::crowding::Crowding;
use super::timer_slack::TightSlack;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub trait Clock {
    fn now(&self) -> Instant;
    fn sleep(&mut self, duration: Duration);
    fn spin(&mut self) {}
    fn crowding(&self) -> &Crowding;

    /// Sleeps until `due`, or spins once if that has come.
    fn pause_until(&mut self, due: Instant) {
        let left = due - self.now();
        if left.is_zero() {
            return self.spin();
        }
        self.sleep(left);
        self.note_wake_up(due);
    }

    /// Notes that the thread has just woken from a sleep that should have ended at `due`.
    fn note_wake_up(&self, due: Instant) {
        self.crowding().note_wake_up(due, self.now());
    }
}

#[derive(Default)]
pub struct SystemClock {
    slack: Option<TightSlack>,
}

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&mut self, duration: Duration) {
        self.slack.get_or_insert_with(TightSlack::new);
        std::thread::sleep(duration);
    }

    fn spin(&mut self) {
        // The slack is restored now, so that this system call does not delay the wait's end.
        self.slack = None;
        std::hint::spin_loop();
    }

    fn crowding(&self) -> &Crowding {
        static CROWDING: LazyLock<Crowding> = LazyLock::new(Crowding::new);
        &CROWDING
    }

    #[cfg(target_os = "linux")]
    fn note_wake_up(&self, due: Instant) {
        let now = self.now();
        self.crowding().note_wake_up(due, now);
        if super::busy_core::was_busy(now) {
            self.crowding().note_late(now, now);
        }
    }
}
