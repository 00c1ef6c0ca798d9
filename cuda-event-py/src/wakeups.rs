//! Lets an event loop drive the crate's futures. `_asyncio.py` is the other half.
//!
//! Each wait has a *ticket*. While few are pending, each polls for itself and sleeps on a timer that
//! the loop watches. Otherwise the crate's reactor polls for it, and its waker makes an eventfd
//! readable. Either way the loop then takes the tickets that are due, and polls those waits on its
//! own thread.

use crate::completion::Completion;
use crate::context::refuse_after_fork;
use crate::error::Result;
use crate::loop_timer::LoopTimer;
use cuda_event::{Error, WaitFuture};
use pyo3::prelude::*;
use rustix::event::{EventfdFlags, eventfd};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};
use std::time::Instant;

/// Wakers share this, so the descriptors stay open for them even after its loop has closed.
struct Woken {
    tickets: Mutex<Vec<u64>>,
    eventfd: File,
    timer: LoopTimer,
}

struct TicketWaker {
    ticket: u64,
    woken: Arc<Woken>,
}

impl TicketWaker {
    /// Returns whether the ticket will be woken.
    fn wake_at(&self, due: Instant) -> bool {
        if due > Instant::now() {
            return self.woken.timer.set(self.ticket, due).is_ok();
        }
        self.woken.add(self.ticket);
        true
    }
}

impl Wake for TicketWaker {
    fn wake(self: Arc<Self>) {
        self.woken.add(self.ticket);
    }
}

impl Woken {
    fn add(&self, ticket: u64) {
        let mut tickets = self.tickets.lock().unwrap();
        tickets.push(ticket);
        let is_first = tickets.len() == 1;
        drop(tickets);
        if is_first {
            // This fails only if the counter is full, and then the descriptor is readable.
            let _ = (&self.eventfd).write(&1u64.to_ne_bytes());
        }
    }
}

/// The wake-ups for one event loop.
#[pyclass(frozen, module = "cuda_event._native")]
pub struct Wakeups(Arc<Woken>);

#[pymethods]
impl Wakeups {
    #[new]
    fn new() -> io::Result<Self> {
        let eventfd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
        Ok(Self(Arc::new(Woken { tickets: Mutex::default(), eventfd, timer: LoopTimer::new()? })))
    }

    fn filenos(&self) -> [RawFd; 2] {
        [self.0.eventfd.as_raw_fd(), self.0.timer.as_raw_fd()]
    }

    fn take(&self) -> Vec<u64> {
        // The child of a fork shares the descriptors, and would take the parent's signal.
        if refuse_after_fork().is_err() {
            return Vec::new();
        }
        // Reading comes first, so that a ticket added after the list is taken still signals.
        let _ = (&self.0.eventfd).read(&mut [0; 8]);
        let mut tickets = std::mem::take(&mut *self.0.tickets.lock().unwrap());
        self.0.timer.take_due(&mut tickets);
        tickets
    }

    fn wake(&self, tickets: Vec<u64>) {
        tickets.into_iter().for_each(|ticket| self.0.add(ticket));
    }

    fn start(&self, work: &Completion, ticket: u64) -> PendingWait {
        let waker = Arc::new(TicketWaker { ticket, woken: self.0.clone() });
        PendingWait { future: work.future(), waker, answer: Poll::Pending }
    }
}

/// One wait. Dropping it cancels the wait.
#[pyclass(module = "cuda_event._native")]
pub struct PendingWait {
    future: WaitFuture<()>,
    waker: Arc<TicketWaker>,
    /// A future answers once, but Ctrl-C can make the caller miss that.
    answer: Poll<Result<(), Error>>,
}

#[pymethods]
impl PendingWait {
    fn poll(&mut self) -> Result<bool> {
        if self.answer.is_pending() {
            let waker = Waker::from(self.waker.clone());
            self.answer = self.future.poll_with_timer(&waker, |due| self.waker.wake_at(due));
        }
        match self.answer.clone() {
            Poll::Ready(outcome) => Ok(outcome.map(|()| true)?),
            Poll::Pending => Ok(false),
        }
    }
}
