//! Polls on behalf of futures and callbacks: only the oldest markers of each stream.

use super::callbacks::{self, Callback};
use super::clock::Clock;
use super::mailbox::{Mailbox, Message, PollWindow};
use super::pacer::{Pacer, rest_after};
use super::policy::WaitPolicy;
use super::source::Source;
use super::sync::{Condvar, Mutex};
use crate::error::Result;
use crate::lock::unpoisoned;
use std::sync::Arc;
use std::time::{Duration, Instant};
use table::{Entry, Table};

mod table;
#[cfg(all(test, loom))]
mod tests;
pub mod thread;

pub(super) use table::Registration;

/// With this many waiting on one stream the device is kept busy, so polls are batched.
const BACKLOG: usize = 4;
const BACKLOG_NAP: Duration = Duration::from_micros(200);

pub(super) enum Notify {
    /// A future's slot, and the source's index in that future.
    Task(Arc<Mailbox>, usize),
    Callback(&'static callbacks::Queue, Callback),
}

#[derive(Default)]
pub(super) struct Reactor {
    table: Mutex<Table>,
    changed: Condvar,
}

/// One poll, made outside the lock.
pub(super) struct Job {
    registration: Registration,
    source: Arc<dyn Source>,
    policy: Option<WaitPolicy>,
    pacer: Option<Pacer>,
    outcome: Result<bool>,
}

impl Reactor {
    pub fn register(
        &self,
        source: Arc<dyn Source>,
        policy: Option<WaitPolicy>,
        notify: Notify,
        now: Instant,
    ) -> Registration {
        self.change(|table| table.insert(Entry { source, policy, pacer: None, notify }, now))
    }

    pub fn cancel(&self, registration: Registration, now: Instant) {
        // Dropped here, outside the lock.
        let _entry = self.change(|table| table.remove(registration, now));
    }

    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = unpoisoned(self.table.lock());
        let before = table.next_due();
        let output = change(&mut table);
        let sooner = table.next_due().is_some_and(|due| before.is_none_or(|before| due < before));
        let rouse = sooner && std::mem::take(&mut table.asleep);
        drop(table);
        if rouse {
            self.changed.notify_one();
        }
        output
    }

    /// Sleeps until something is due, and lists it in `jobs`.
    pub fn next_jobs(&self, jobs: &mut Vec<Job>, clock: &impl Clock) {
        let mut table = unpoisoned(self.table.lock());
        loop {
            let now = clock.now();
            table.asleep = true;
            table = match table.next_due() {
                Some(due) if due <= now => {
                    table.asleep = false;
                    return table.take_due(now, jobs);
                }
                Some(due) => unpoisoned(self.changed.wait_timeout(table, due - now)).0,
                None => unpoisoned(self.changed.wait(table)),
            };
        }
    }

    /// Polls the jobs, delivers what has ended and schedules the rest.
    pub fn run_jobs(&self, jobs: &mut Vec<Job>, clock: &impl Clock) {
        let began = clock.now();
        jobs.iter_mut().for_each(|job| job.poll(clock));
        let now = clock.now();
        let rest = if jobs.len() > BACKLOG { rest_after(now - began) } else { Duration::ZERO };

        let (mut ended, mut hurried) = (Vec::new(), Vec::new());
        let mut table = unpoisoned(self.table.lock());
        for job in &*jobs {
            if !matches!(job.outcome, Ok(false)) {
                let entry = table.remove(job.registration, now);
                ended.extend(entry.map(|entry| (entry, job.outcome.clone())));
            } else if let (Some((entry, waiting)), Some(pacer)) =
                (table.get(job.registration), job.pacer)
            {
                entry.pacer = Some(Box::new(pacer));
                let due = plan(entry, pacer, waiting, now, &mut hurried);
                table.poll_by(job.registration, if due > now { due.max(now + rest) } else { due });
            }
        }
        drop(table);

        // Every source goes before any waker runs, since futures wait for theirs to be let go.
        jobs.clear();
        let ended: Vec<_> =
            ended.into_iter().map(|(entry, outcome)| (entry.notify, outcome)).collect();
        for (notify, outcome) in ended {
            match notify {
                Notify::Task(slot, index) => slot.post(Message::Ended(outcome.map(|_| index))),
                Notify::Callback(queue, callback) => queue.push(callback, outcome.map(drop)),
            }
        }
        hurried.into_iter().for_each(|(slot, hurry)| slot.post(Message::Due(Box::new(hurry))));
    }
}

impl Job {
    fn poll(&mut self, clock: &impl Clock) {
        self.outcome = match &mut self.pacer {
            Some(pacer) => pacer.poll(&*self.source, clock),
            None => self.source.query(),
        };
        if self.pacer.is_none() && matches!(self.outcome, Ok(false)) {
            self.pacer = Some(Pacer::new(&*self.source, self.policy, clock.now()));
        }
    }
}

/// Returns when to poll a pending entry again, and hands it to its task if it is nearly due.
fn plan(
    entry: &Entry,
    pacer: Pacer,
    waiting: usize,
    now: Instant,
    hurried: &mut Vec<(Arc<Mailbox>, PollWindow)>,
) -> Instant {
    let next = now + pacer.pause(now);
    if waiting >= BACKLOG && pacer.policy() == WaitPolicy::Adaptive {
        return next.max(now + BACKLOG_NAP);
    }
    match (&entry.notify, pacer.hand_over(now)) {
        (Notify::Task(slot, index), Some(due)) if due.low <= now => {
            hurried.push((slot.clone(), PollWindow { index: *index, until: due.high, pacer }));
            due.high
        }
        (Notify::Task(..), Some(due)) => next.min(due.low),
        _ => next,
    }
}
