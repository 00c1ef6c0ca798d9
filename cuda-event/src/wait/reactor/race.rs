//! A task's side of a wait: sources given to the reactor, of which the first to end wins.

use super::entry::{Entry, Recipient};
use super::mailbox::{Mailbox, Message, PollWindow};
use super::poller::{Reactor, Registration};
use crate::error::Result;
use crate::os::clock::Clock;
use crate::os::{fork, threads};
use crate::wait::pacing::{
    Pacer, Source, TASK_SLICE, WaitPolicy, WaitedBy, first_finished, poll_in_rounds, sleep_for_age,
};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// Once it has been dropped, the reactor holds none of its sources.
pub struct Race<'a> {
    reactor: &'a Reactor,
    mailbox: Arc<Mailbox>,
    registrations: Vec<Registration>,
    window: Option<Box<PollWindow>>,
}

impl<'a> Race<'a> {
    pub fn start(
        reactor: &'a Reactor,
        sources: &[Arc<dyn Source>],
        policy: Option<WaitPolicy>,
        clock: &impl Clock,
    ) -> Self {
        let now = clock.now();
        let mut race =
            Self { reactor, mailbox: Arc::default(), registrations: Vec::new(), window: None };
        match sources {
            // Nothing is prompter than the task polling for itself all the time.
            [source] if source.policy(policy) == WaitPolicy::Spin => {
                let pacer = Pacer::new(&**source, WaitPolicy::Spin, WaitedBy::Caller, clock);
                race.window = Some(Box::new(PollWindow { index: 0, until: None, pacer }));
            }
            _ => race.registrations.extend(sources.iter().enumerate().map(|(index, source)| {
                let task = Recipient::Task { mailbox: race.mailbox.clone(), index };
                reactor.register(Entry::new(source.clone(), policy, task), now)
            })),
        }
        race
    }

    /// `sources` are those that it was started with.
    pub fn poll(
        &mut self,
        sources: &[Arc<dyn Source>],
        waker: &Waker,
        clock: &mut impl Clock,
    ) -> Poll<Result<usize>> {
        match self.mailbox.take(waker) {
            Some(Message::Ended(ended)) => return Poll::Ready(ended),
            Some(Message::HandOver(window)) => self.window = Some(window),
            None => {}
        }
        if threads::is_exiting() {
            // The reactor has stopped, but an exit handler may still wait.
            clock.sleep(sleep_for_age(Duration::ZERO));
            waker.wake_by_ref();
            return first_finished(sources)?.map_or(Poll::Pending, |index| Poll::Ready(Ok(index)));
        }
        if let Some(window) = &mut self.window {
            // An executor may answer a yield by moving the task to a core that is not ready.
            let yield_at = clock.now() + TASK_SLICE;
            let winner = poll_in_rounds(
                std::slice::from_mut(&mut window.pacer),
                clock,
                |_, pacer, clock| pacer.poll(&*sources[window.index], clock),
                |clock, _| Ok(clock.now() < yield_at),
            )?;
            if winner.is_some() {
                return Poll::Ready(Ok(window.index));
            }
            if window.until.is_none_or(|until| clock.now() < until) {
                waker.wake_by_ref();
            } else {
                self.window = None;
            }
        }
        Poll::Pending
    }
}

impl Drop for Race<'_> {
    fn drop(&mut self) {
        if fork::in_child() {
            // The reactor's locks may be held for ever here.
            return;
        }
        // Cancelling the oldest first would wake the reactor for each marker that became the oldest.
        let now = Instant::now();
        self.registrations.drain(..).rev().for_each(|one| self.reactor.cancel(one, now));
        drop(self.mailbox.take_waker());
    }
}
