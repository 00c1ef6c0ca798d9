//! A blocking wait that leaves the polling to the reactor, for when many threads wait at once.

use super::clock::SystemClock;
use super::policy::WaitPolicy;
use super::race::Race;
use super::reactor::Reactor;
use super::source::{Source, first_finished};
use crate::error::Result;
use crate::lock::unpoisoned;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

/// Returns the index of the first source to end, or `None` at the deadline.
pub(super) fn wait_for_first(
    reactor: &Reactor,
    sources: &[Arc<dyn Source>],
    policy: Option<WaitPolicy>,
    deadline: Option<Instant>,
) -> Result<Option<usize>> {
    let (signal, mut clock) = (Arc::<Signal>::default(), SystemClock::default());
    let (waker, mut race) =
        (Waker::from(signal.clone()), Race::start(reactor, sources, policy, Instant::now()));
    loop {
        if let Poll::Ready(ended) = race.poll(sources, &waker, &mut clock) {
            return ended.map(Some);
        }
        match deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now()) {
            Duration::ZERO => return first_finished(sources),
            left => signal.wait(left),
        }
    }
}

/// `thread::park` would do, but could use up a wake-up that was meant for the caller's own code.
#[derive(Default)]
struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    fn wait(&self, limit: Duration) {
        let raised = unpoisoned(self.raised.lock());
        *unpoisoned(self.changed.wait_timeout_while(raised, limit, |raised| !*raised)).0 = false;
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *unpoisoned(self.raised.lock()) = true;
        self.changed.notify_one();
    }
}
