//! The one future behind every async wait.

use super::alarm::{Alarm, DEADLINES};
use super::clock::SystemClock;
use super::mailbox::{Mailbox, Message, PollWindow};
use super::options::empty_list;
use super::policy::WaitPolicy;
use super::reactor::{Notify, Reactor, Registration};
use super::source::Source;
use super::threads;
use crate::error::{Error, ErrorKind, Result};
use crate::fork;
use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    All,
    Any,
}

/// A wait for GPU work, on any executor. Dropping it cancels the wait, but not the work.
#[must_use = "futures do nothing unless awaited"]
pub struct WaitFuture<T> {
    sources: VecDeque<Arc<dyn Source>>,
    goal: Goal,
    policy: Option<WaitPolicy>,
    deadline: Option<Instant>,
    first_error: Option<Error>,
    race: Option<Race>,
    alarm: Option<Alarm>,
    /// Makes the output from the index that finished, or from `None` at the deadline. Used once.
    output: Option<fn(Option<usize>) -> T>,
}

impl<T> WaitFuture<T> {
    pub(super) fn new(
        sources: VecDeque<Arc<dyn Source>>,
        goal: Goal,
        policy: Option<WaitPolicy>,
        deadline: Option<Instant>,
        output: fn(Option<usize>) -> T,
    ) -> Self {
        Self {
            sources,
            goal,
            policy,
            deadline,
            first_error: None,
            race: None,
            alarm: None,
            output: Some(output),
        }
    }

    fn advance(&mut self, waker: &Waker) -> Poll<Result<Option<usize>>> {
        let expired = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if self.goal == Goal::Any {
            if self.sources.is_empty() {
                return Poll::Ready(Err(empty_list()));
            }
            return self.first_of(self.sources.len(), expired, waker);
        }
        let mut in_time = Some(0);
        while !self.sources.is_empty() {
            match ready!(self.first_of(1, expired, waker)) {
                Ok(winner) => in_time = in_time.and(winner),
                Err(error) => self.first_error = self.first_error.take().or(Some(error)),
            }
            self.end_race();
            self.sources.pop_front();
        }
        Poll::Ready(self.first_error.take().map_or(Ok(in_time), Err))
    }

    /// Outlasts any poll in progress, so that a borrowed handle is not used after its future.
    fn end_race(&mut self) {
        let raced = self.race.take().map_or(0, |race| race.registrations.len());
        for source in self.sources.iter().take(raced) {
            while Arc::strong_count(source) > 1 && threads::reactor_can_finish_poll() {
                std::thread::yield_now();
            }
        }
    }

    /// Waits for the first to end among the leading `count` sources.
    fn first_of(
        &mut self,
        count: usize,
        expired: bool,
        waker: &Waker,
    ) -> Poll<Result<Option<usize>>> {
        let sources = &self.sources.make_contiguous()[..count];
        if self.race.is_none() || expired {
            for (index, source) in sources.iter().enumerate() {
                if source.query()? {
                    return Poll::Ready(Ok(Some(index)));
                }
            }
            if expired {
                return Poll::Ready(Ok(None));
            }
        }
        fork::check("await")?;
        let race = match &mut self.race {
            Some(race) => race,
            None => self.race.insert(Race::start(
                super::reactor::thread::reactor()?,
                sources,
                self.policy,
            )),
        };
        if let Poll::Ready(ended) = race.poll(sources, waker) {
            return Poll::Ready(ended.map(Some));
        }
        if let Some(deadline) = self.deadline {
            if !self.alarm.as_ref().is_some_and(|alarm| alarm.will_wake(waker)) {
                self.alarm = Some(DEADLINES.set(deadline, waker)?);
            }
        }
        Poll::Pending
    }
}

impl<T> Future for WaitFuture<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(output) = self.output else {
            let advice = "the future has already given its answer; make a new one to wait again";
            return Poll::Ready(Err(Error::new(ErrorKind::InvalidArgument, "await", advice)));
        };
        let winner = ready!(self.advance(cx.waker()));
        self.end_race();
        (self.output, self.alarm) = (None, None);
        self.sources.clear();
        Poll::Ready(winner.map(output))
    }
}

impl<T> Drop for WaitFuture<T> {
    fn drop(&mut self) {
        self.end_race();
    }
}

impl<T> fmt::Debug for WaitFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitFuture").field("remaining", &self.sources.len()).finish_non_exhaustive()
    }
}

/// Sources registered with the reactor, of which the first to end wins.
struct Race {
    reactor: &'static Reactor,
    slot: Arc<Mailbox>,
    registrations: Vec<Registration>,
    hurry: Option<Box<PollWindow>>,
}

impl Race {
    fn start(
        reactor: &'static Reactor,
        sources: &[Arc<dyn Source>],
        policy: Option<WaitPolicy>,
    ) -> Self {
        let (slot, now) = (Arc::<Mailbox>::default(), Instant::now());
        let register = |(index, source): (usize, &Arc<dyn Source>)| {
            reactor.register(source.clone(), policy, Notify::Task(slot.clone(), index), now)
        };
        let registrations = sources.iter().enumerate().map(register).collect();
        Self { reactor, slot, registrations, hurry: None }
    }

    fn poll(&mut self, sources: &[Arc<dyn Source>], waker: &Waker) -> Poll<Result<usize>> {
        match self.slot.take(waker) {
            Some(Message::Ended(ended)) => return Poll::Ready(ended),
            Some(Message::Due(hurry)) => self.hurry = Some(hurry),
            None => {}
        }
        if let Some(hurry) = &mut self.hurry {
            if hurry.pacer.poll(&*sources[hurry.index], &SystemClock::default())? {
                return Poll::Ready(Ok(hurry.index));
            }
            if Instant::now() < hurry.until {
                waker.wake_by_ref();
            } else {
                self.hurry = None;
            }
        }
        Poll::Pending
    }
}

impl Drop for Race {
    fn drop(&mut self) {
        if !fork::in_child() {
            // Newest first, so that the reactor is not roused for each new head of a stream.
            let now = Instant::now();
            self.registrations.drain(..).rev().for_each(|one| self.reactor.cancel(one, now));
        }
    }
}
