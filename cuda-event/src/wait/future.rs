//! The one future behind every async wait.

use super::pacing::{Source, WaitPolicy, both, first_finished};
use super::reactor::{Race, reactor_thread};
use super::self_paced::{PendingFuture, SelfPaced};
#[cfg(all(feature = "tokio", target_os = "linux"))]
use super::tokio_timer::TokioTimer;
use crate::error::{Error, ErrorKind, Result};
use crate::os::alarm::{Alarm, DEADLINES};
use crate::os::clock::SystemClock;
use crate::os::fork;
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

/// Wakes the task at a time, and returns whether it can.
type SetTimer<'a> = &'a mut dyn FnMut(Instant) -> bool;

/// A wait for GPU work, on any executor. Dropping it cancels the wait, but not the work.
#[must_use = "futures do nothing unless awaited"]
pub struct WaitFuture<T> {
    /// This field comes first, so that the reactor has let go of the sources when they are dropped.
    waiting: Option<Waiting>,
    sources: VecDeque<Arc<dyn Source>>,
    goal: Goal,
    policy: Option<WaitPolicy>,
    deadline: Option<Instant>,
    /// The outcome of the sources that have ended, in a wait for all.
    so_far: Result<()>,
    alarm: Option<Alarm>,
    /// Makes the output from the index that finished. It is used once.
    output: Option<fn(usize) -> T>,
    #[cfg(all(feature = "tokio", target_os = "linux"))]
    tokio_timer: Option<TokioTimer>,
}

/// The wait for the leading source, or in a wait for any, for all of them.
struct Waiting {
    polled_by: PolledBy,
    counted: PendingFuture,
}

/// A wait can go from the task to the reactor at any poll, and never comes back.
enum PolledBy {
    /// `None` until the task first polls.
    Task(Option<Box<SelfPaced>>),
    Reactor(Race<'static>),
}

impl<T> WaitFuture<T> {
    pub(super) fn new(
        sources: VecDeque<Arc<dyn Source>>,
        goal: Goal,
        policy: Option<WaitPolicy>,
        deadline: Option<Instant>,
        output: fn(usize) -> T,
    ) -> Self {
        Self {
            waiting: None,
            sources,
            goal,
            policy,
            deadline,
            so_far: Ok(()),
            alarm: None,
            output: Some(output),
            #[cfg(all(feature = "tokio", target_os = "linux"))]
            tokio_timer: None,
        }
    }

    /// Polls the future from an event loop that has a timer exact to microseconds, such as a
    /// `timerfd`. The wait then needs no other thread, and costs what a blocking one does.
    ///
    /// The future may call `set_timer` with a time. It must arrange for `waker` to be woken then, or
    /// after other tasks have had a turn if that time has come, and return whether it has. If it
    /// returns false, or if many futures are pending, the wait goes on as after a plain `poll`.
    pub fn poll_with_timer(
        &mut self,
        waker: &Waker,
        mut set_timer: impl FnMut(Instant) -> bool,
    ) -> Poll<Result<T, Error>> {
        self.poll_once(waker, Some(&mut set_timer))
    }

    fn poll_once(&mut self, waker: &Waker, timer: Option<SetTimer<'_>>) -> Poll<Result<T>> {
        let Some(output) = self.output else {
            let advice = "the future has already given its answer; make a new one to wait again";
            return Poll::Ready(Err(Error::new(ErrorKind::InvalidArgument, "await", advice)));
        };
        let winner = ready!(self.advance(waker, timer));
        self.waiting = None;
        self.output = None;
        self.alarm = None;
        self.sources.clear();
        Poll::Ready(winner.map(output))
    }

    fn advance(&mut self, waker: &Waker, mut timer: Option<SetTimer<'_>>) -> Poll<Result<usize>> {
        let expired = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if self.goal == Goal::Any {
            if self.sources.is_empty() {
                return Poll::Ready(Err(empty_list()));
            }
            return self.first_of(self.sources.len(), expired, waker, &mut timer);
        }
        while !self.sources.is_empty() {
            let next = ready!(self.first_of(1, expired, waker, &mut timer));
            self.so_far = both(self.so_far.clone(), next.map(drop));
            self.waiting = None;
            self.sources.pop_front();
        }
        Poll::Ready(self.so_far.clone().map(|()| 0))
    }

    /// Waits for the first to end among the leading `count` sources.
    fn first_of(
        &mut self,
        count: usize,
        expired: bool,
        waker: &Waker,
        timer: &mut Option<SetTimer<'_>>,
    ) -> Poll<Result<usize>> {
        let sources = &self.sources.make_contiguous()[..count];
        if self.waiting.is_none() || expired {
            let finished = first_finished(sources)?;
            if finished.is_some() || expired {
                return Poll::Ready(finished.ok_or_else(|| Error::timed_out("await")));
            }
        }
        fork::check("await")?;
        let mut clock = SystemClock::default();
        let waiting = self.waiting.get_or_insert_with(|| Waiting {
            polled_by: PolledBy::Task(None),
            counted: PendingFuture::new(sources[0].clone()),
        });
        if let PolledBy::Task(paced) = &mut waiting.polled_by {
            let may_pace_itself = count == 1 && waiting.counted.may_pace_itself(self.policy);
            let mut timer_is_set = false;
            if let Some(set_timer) = timer.as_mut().filter(|_| may_pace_itself) {
                let paced =
                    paced.get_or_insert_with(|| Box::new(SelfPaced::new(&*sources[0], &clock)));
                let Some(due) = paced.poll(&*sources[0], &mut clock)? else {
                    return Poll::Ready(Ok(0));
                };
                timer_is_set = set_timer(due);
            }
            if !timer_is_set {
                let reactor = reactor_thread::started()?;
                waiting.polled_by =
                    PolledBy::Reactor(Race::start(reactor, sources, self.policy, &clock));
            }
        }
        if let PolledBy::Reactor(race) = &mut waiting.polled_by {
            if let Poll::Ready(ended) = race.poll(sources, waker, &mut clock) {
                return Poll::Ready(ended);
            }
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
        #[cfg(all(feature = "tokio", target_os = "linux"))]
        if self
            .waiting
            .as_ref()
            .is_none_or(|waiting| matches!(waiting.polled_by, PolledBy::Task(_)))
        {
            if let Some(mut timer) = TokioTimer::renew(self.tokio_timer.take()) {
                let outcome = self.poll_with_timer(cx.waker(), |due| timer.set(due, cx.waker()));
                let is_in_use =
                    matches!(self.waiting, Some(Waiting { polled_by: PolledBy::Task(_), .. }));
                self.tokio_timer = is_in_use.then_some(timer);
                return outcome;
            }
        }
        self.poll_once(cx.waker(), None)
    }
}

impl<T> fmt::Debug for WaitFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitFuture").field("remaining", &self.sources.len()).finish_non_exhaustive()
    }
}

pub(super) fn empty_list() -> Error {
    Error::new(ErrorKind::EmptyList, "wait_any", "the list is empty, so the wait could never end")
}
