//! Waits that block the calling thread.

use super::limit::Limit;
use super::pacing::{
    Pacer, Sealed, Source, StreamHistory, WaitPolicy, WaitedBy, both, poll_in_rounds, rest_after,
};
use super::parked;
use super::reactor::reactor_thread;
use crate::error::{ErrorKind, Result};
use crate::os::clock::{Clock, SystemClock};
use crate::os::threads::{self, Role};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[cfg(all(test, not(loom)))]
mod pacing_tests;

/// With more threads than this waiting, their polls would fill the cores and starve the driver's
/// other calls. They all park, and the reactor polls for them.
const MAX_POLLING_THREADS: usize = 8;
/// A round of polls that takes longer is followed by a rest.
const LONG_ROUND: Duration = Duration::from_micros(200);

pub(super) struct Blocking<C> {
    clock: C,
    policy: Option<WaitPolicy>,
    limit: Limit,
    waiting_threads: &'static AtomicUsize,
}

impl Blocking<SystemClock> {
    pub fn new(policy: Option<WaitPolicy>, limit: Limit) -> Self {
        static WAITING: AtomicUsize = AtomicUsize::new(0);
        Self { clock: SystemClock::default(), policy, limit, waiting_threads: &WAITING }
    }
}

impl<C: Clock> Blocking<C> {
    pub fn one(&mut self, work: &dyn Sealed) -> Result<()> {
        // Finished work needs no source, which would cost an allocation.
        if work.query_once()? {
            return Ok(());
        }
        self.pending(&work.source())
    }

    /// Waits out the rest even after an error, so that the caller knows that nothing still runs.
    pub fn all(&mut self, sources: &[Arc<dyn Source>]) -> Result<()> {
        let mut so_far = Ok(());
        for source in sources {
            match source.query().and_then(|done| if done { Ok(()) } else { self.pending(source) }) {
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                outcome => so_far = both(so_far, outcome),
            }
        }
        so_far
    }

    /// After one look at each, it polls only the markers that may be the oldest of their streams.
    pub fn any(&mut self, sources: &[Arc<dyn Source>]) -> Result<usize> {
        let mut certainly_later = HashMap::<*const StreamHistory, u64>::new();
        for (index, source) in sources.iter().enumerate() {
            if source.query()? {
                return Ok(index);
            }
            if let Some((history, position)) = source.position() {
                let later = certainly_later.entry(history).or_insert(u64::MAX);
                *later = position.tickets.end.min(*later);
            }
        }
        let may_be_oldest = |source: &dyn Source| {
            source.position().is_none_or(|(history, position)| {
                position.tickets.start < certainly_later[&std::ptr::from_ref(history)]
            })
        };
        let oldest = sources.iter().enumerate().filter(|(_, source)| may_be_oldest(&***source));
        let (indices, oldest): (Vec<_>, Vec<_>) = oldest.map(|(at, it)| (at, it.clone())).unzip();
        let mut pacers: Vec<_> = oldest.iter().map(|source| self.pacer(&**source)).collect();
        self.first_to_end(&oldest, &mut pacers).map(|winner| indices[winner])
    }

    /// Waits for a source that has just been seen pending.
    fn pending(&mut self, source: &Arc<dyn Source>) -> Result<()> {
        self.first_to_end(std::slice::from_ref(source), &mut [self.pacer(&**source)]).map(drop)
    }

    fn pacer(&self, source: &dyn Source) -> Pacer {
        Pacer::new(source, source.policy(self.policy), WaitedBy::Caller, &self.clock)
    }

    fn first_to_end(&mut self, sources: &[Arc<dyn Source>], pacers: &mut [Pacer]) -> Result<usize> {
        let Self { clock, policy, limit, waiting_threads } = self;
        let _counted = Counted::new(waiting_threads);
        let mut polled = clock.now();
        limit.check(polled)?;
        let should_park = || {
            waiting_threads.load(Relaxed) > MAX_POLLING_THREADS
                && sources.iter().all(|source| source.policy(*policy) != WaitPolicy::Spin)
                // The reactor cannot wait for itself.
                && threads::role() != Some(Role::Reactor)
                && reactor_thread::started().is_ok()
        };
        let pause = |clock: &mut C, mut due| {
            limit.check(polled)?;
            if should_park() {
                return Ok(false);
            }
            let now = clock.now();
            if sources.len() > 1 && due > now && now - polled > LONG_ROUND {
                due = Instant::max(due, now + rest_after(now - polled, 0));
            }
            clock.pause_until(limit.wake_by(due));
            polled = clock.now();
            Ok(true)
        };
        let poll = |at: usize, pacer: &mut Pacer, clock: &C| pacer.poll(&*sources[at], clock);
        let winner = poll_in_rounds(pacers, clock, poll, pause)?;
        winner.map_or_else(|| parked::wait_for_first(sources, *policy, limit), Ok)
    }
}

/// Adds one to a count, until it is dropped.
struct Counted(&'static AtomicUsize);

impl Counted {
    fn new(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
