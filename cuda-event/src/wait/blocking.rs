//! Waits that block the calling thread.

use super::clock::Clock;
use super::history::StreamHistory;
use super::pacer::{Pacer, rest_after};
use super::policy::WaitPolicy;
use super::source::Source;
use crate::error::Result;
use std::collections::HashMap;
use std::time::Instant;

#[cfg(test)]
mod tests;

pub(super) struct Blocking<C> {
    pub clock: C,
    pub policy: Option<WaitPolicy>,
    pub deadline: Option<Instant>,
}

struct Watched<'a> {
    index: usize,
    source: &'a dyn Source,
    pacer: Pacer,
}

impl<C: Clock> Blocking<C> {
    pub fn one(&mut self, source: &dyn Source) -> Result<bool> {
        if source.query()? {
            return Ok(true);
        }
        let watched = self.watch(0, source);
        Ok(self.race(&mut [watched])?.is_some())
    }

    /// Waits out the rest even after an error, so that the caller knows that nothing still runs.
    pub fn all<'a>(&mut self, sources: impl Iterator<Item = &'a dyn Source>) -> Result<bool> {
        let mut outcome = Ok(true);
        for source in sources {
            let next = self.one(source);
            outcome = outcome.and_then(|so_far| Ok(next? && so_far));
        }
        outcome
    }

    pub fn any(&mut self, sources: &[&dyn Source]) -> Result<Option<usize>> {
        let mut oldest_ends = HashMap::<*const StreamHistory, u64>::new();
        for (index, source) in sources.iter().enumerate() {
            if source.query()? {
                return Ok(Some(index));
            }
            if let Some((lane, position)) = source.position() {
                let end = oldest_ends.entry(lane).or_insert(u64::MAX);
                *end = position.tickets.end.min(*end);
            }
        }
        let may_be_first = |source: &dyn Source| {
            source.position().is_none_or(|(lane, position)| {
                position.tickets.start < oldest_ends[&std::ptr::from_ref(lane)]
            })
        };
        let candidates = sources.iter().enumerate().filter(|(_, source)| may_be_first(**source));
        let mut watched: Vec<_> =
            candidates.map(|(index, source)| self.watch(index, *source)).collect();
        self.race(&mut watched)
    }

    fn watch<'a>(&self, index: usize, source: &'a dyn Source) -> Watched<'a> {
        Watched { index, source, pacer: Pacer::new(source, self.policy, self.clock.now()) }
    }

    fn race(&mut self, watched: &mut [Watched<'_>]) -> Result<Option<usize>> {
        let mut polled = self.clock.now();
        loop {
            // The last poll began after the deadline, so the work really was late.
            if self.deadline.is_some_and(|deadline| polled >= deadline) {
                return Ok(None);
            }
            let now = self.clock.now();
            let mut pause =
                watched.iter().map(|one| one.pacer.pause(now)).min().unwrap_or_default();
            if !pause.is_zero() && watched.len() > 1 {
                pause = pause.max(rest_after(now - polled));
            }
            pause = self.deadline.map_or(pause, |deadline| pause.min(deadline - now));
            if pause.is_zero() {
                self.clock.spin();
            } else {
                self.clock.sleep(pause);
            }
            polled = self.clock.now();
            for one in &mut *watched {
                if one.pacer.poll(one.source, &self.clock)? {
                    return Ok(Some(one.index));
                }
            }
        }
    }
}
