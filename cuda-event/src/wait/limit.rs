//! What can end a blocking wait before its work has ended.

use crate::error::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

/// How often a wait asks whether to stop. People do not notice such a delay after Ctrl-C.
const INTERRUPT_PERIOD: Duration = Duration::from_millis(40);

#[derive(Default)]
pub(crate) struct Limit {
    deadline: Option<Instant>,
    should_stop: Option<fn() -> bool>,
    /// When `should_stop` is next called, if there is one.
    next_check: Option<Instant>,
}

impl Limit {
    pub fn new(deadline: Option<Instant>, should_stop: Option<fn() -> bool>) -> Self {
        let next_check = should_stop.map(|_| Instant::now() + INTERRUPT_PERIOD);
        Self { deadline, should_stop, next_check }
    }

    /// Fails if the wait must end, given a poll that began at `polled` and found the work pending.
    pub fn check(&mut self, polled: Instant) -> Result<()> {
        if self.deadline.is_some_and(|deadline| polled >= deadline) {
            return Err(Error::timed_out("wait"));
        }
        if self.next_check.is_some_and(|check| polled >= check) {
            self.next_check = Some(polled + INTERRUPT_PERIOD);
            if self.should_stop.is_some_and(|should_stop| should_stop()) {
                let advice = "the wait was interrupted before the work had finished";
                return Err(Error::new(ErrorKind::Interrupted, "wait", advice));
            }
        }
        Ok(())
    }

    /// Returns `due`, or the time of the next check if that comes first.
    pub fn wake_by(&self, due: Instant) -> Instant {
        self.deadline.into_iter().chain(self.next_check).fold(due, Instant::min)
    }
}
