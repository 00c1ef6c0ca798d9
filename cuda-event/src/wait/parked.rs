//! A blocking wait that leaves the polling to the reactor, for when many threads wait at once.

use super::limit::Limit;
use super::pacing::{Source, WaitPolicy, first_finished};
use super::reactor::{Race, reactor_thread};
use crate::error::Result;
use crate::os::clock::SystemClock;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// The reactor runs other people's wakers, and one may be stuck on a lock that this thread holds.
/// So a parked thread looks for itself this often.
const MAX_PARK: Duration = Duration::from_millis(100);

/// Returns the index of the first source to end.
pub(super) fn wait_for_first(
    sources: &[Arc<dyn Source>],
    policy: Option<WaitPolicy>,
    limit: &mut Limit,
) -> Result<usize> {
    // `thread::park` could use up a wake-up that was meant for the caller's own code.
    let (parker, unparker) = parking::pair();
    let waker = Waker::from(unparker);
    let mut clock = SystemClock::default();
    let mut race = Race::start(reactor_thread::started()?, sources, policy, &clock);
    loop {
        if let Poll::Ready(ended) = race.poll(sources, &waker, &mut clock) {
            return ended;
        }
        let park = limit.wake_by(Instant::now() + MAX_PARK) - Instant::now();
        if park.is_zero() || !parker.park_timeout(park) {
            let polled = Instant::now();
            if let Some(index) = first_finished(sources)? {
                return Ok(index);
            }
            limit.check(polled)?;
        }
    }
}
