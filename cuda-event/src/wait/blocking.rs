//! Waits that block the calling thread.

use super::limit::Limit;
use super::pacing::{Pacer, Sealed, Source, StreamHistory, WaitPolicy, WaitedBy, both, rest_after};
use super::parked;
use super::reactor::reactor_thread;
use crate::error::{ErrorKind, Result};
use crate::os::clock::{Clock, SystemClock};
use crate::os::threads::{self, Role};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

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

struct Watched<'a> {
    /// The source's place in the caller's list.
    index: usize,
    source: &'a Arc<dyn Source>,
    pacer: Pacer,
}

impl Blocking<SystemClock> {
    pub fn new(policy: Option<WaitPolicy>, limit: Limit) -> Self {
        static WAITING: AtomicUsize = AtomicUsize::new(0);
        Self { clock: SystemClock::default(), policy, limit, waiting_threads: &WAITING }
    }
}

impl<C: Clock> Blocking<C> {
    pub fn one(&mut self, work: &dyn Sealed) -> Result<()> {
        // Finished work needs no share, which would cost an allocation.
        if work.query_once()? {
            return Ok(());
        }
        self.wait_for_pending(&work.source())
    }

    /// Waits out the rest even after an error, so that the caller knows that nothing still runs.
    pub fn all(&mut self, sources: &[Arc<dyn Source>]) -> Result<()> {
        let mut so_far = Ok(());
        for source in sources {
            let finished = source.query();
            match finished
                .and_then(|done| if done { Ok(()) } else { self.wait_for_pending(source) })
            {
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
        let mut watched: Vec<_> = oldest.map(|(index, source)| self.watch(index, source)).collect();
        self.first_to_end(&mut watched)
    }

    fn wait_for_pending(&mut self, source: &Arc<dyn Source>) -> Result<()> {
        let watched = self.watch(0, source);
        self.first_to_end(&mut [watched]).map(drop)
    }

    fn watch<'a>(&self, index: usize, source: &'a Arc<dyn Source>) -> Watched<'a> {
        let policy = source.policy(self.policy);
        let pacer = Pacer::new(&**source, policy, WaitedBy::Caller, &self.clock);
        Watched { index, source, pacer }
    }

    fn first_to_end(&mut self, watched: &mut [Watched<'_>]) -> Result<usize> {
        let _counted = Counted::new(self.waiting_threads);
        let mut polled = self.clock.now();
        loop {
            self.limit.check(polled)?;
            if let Some(outcome) = self.park_if_many_wait(watched) {
                return outcome;
            }
            let now = self.clock.now();
            let mut sleep =
                watched.iter().map(|one| one.pacer.next_sleep(now)).min().unwrap_or_default();
            if sleep.is_zero() {
                self.clock.spin();
            } else {
                if watched.len() > 1 && now - polled > LONG_ROUND {
                    sleep = sleep.max(rest_after(now - polled, 0));
                }
                sleep = self.limit.shorten(sleep, now);
                self.clock.sleep(sleep);
                self.clock.note_wake_up(now + sleep);
            }
            polled = self.clock.now();
            for one in &mut *watched {
                if one.pacer.poll(&**one.source, &self.clock)? {
                    return Ok(one.index);
                }
            }
        }
    }

    /// Returns `None` if this thread is to go on polling.
    fn park_if_many_wait(&mut self, watched: &[Watched<'_>]) -> Option<Result<usize>> {
        let many_wait = self.waiting_threads.load(Relaxed) > MAX_POLLING_THREADS;
        let spins = || watched.iter().any(|one| one.pacer.policy() == WaitPolicy::Spin);
        // The reactor cannot wait for itself.
        if !many_wait || spins() || threads::role() == Some(Role::Reactor) {
            return None;
        }
        let reactor = reactor_thread::started().ok()?;
        let sources: Vec<_> = watched.iter().map(|one| one.source.clone()).collect();
        let winner = parked::wait_for_first(reactor, &sources, self.policy, &mut self.limit);
        Some(winner.map(|winner| watched[winner].index))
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
