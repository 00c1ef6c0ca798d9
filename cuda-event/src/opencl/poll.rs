//! Makes an `Event` a `Completion`. Drivers' own callbacks and waits miss failures, so we poll.
//!
//! A poll reads the command's status. If the command is still queued, the poll flushes its queue,
//! since it might otherwise never start. If it is complete, the poll also calls the driver's wait,
//! which returns at once, because only a wait makes the results visible to the host.

use super::codes;
use super::drivers::{self, Driver};
use super::event::Event;
use super::info::Status;
use super::queue::Queue;
use crate::error::{Error, Result};
use crate::wait::{Completion, Sealed, Source, awaitable, on_complete};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The driver calls of one poll. It is a trait so that a test can check their order.
trait Polled {
    fn status(&self) -> Result<Status>;
    /// Returns whether the command will now run without another flush.
    fn flush_queue(&self) -> Result<bool>;
    fn make_visible(&self) -> Result<()>;
}

/// Returns whether the command is complete, or at one of the stages in `also_done`.
///
/// `flushed` remembers that the queue has been flushed, which costs far more than a status does.
fn poll(event: &impl Polled, also_done: &[Status], flushed: &AtomicBool) -> Result<bool> {
    let mut status = event.status()?;
    if status == Status::Queued && !flushed.load(Relaxed) {
        flushed.store(event.flush_queue()?, Relaxed);
        status = event.status()?;
    }
    match status {
        Status::Failed(status) => Err(codes::failed("an OpenCL command", status)),
        Status::Complete => event.make_visible().map(|()| true),
        status => Ok(also_done.contains(&status)),
    }
}

impl Polled for Event {
    fn status(&self) -> Result<Status> {
        self.status()
    }

    /// Leaves alone a queue that we do not hold, since it may be dead. That queue was flushed when
    /// we let go of it, or when we took this event.
    fn flush_queue(&self) -> Result<bool> {
        if !Driver::of(self.raw()).runs_in_background() {
            return drivers::run_towards(self.raw()).map(|()| false);
        }
        Queue::flush_if_held(self.raw().queue()?).map(|()| true)
    }

    fn make_visible(&self) -> Result<()> {
        self.raw().wait()
    }
}

impl Event {
    /// Like [`on_complete`](Completion::on_complete), once the command is submitted or further.
    #[doc(alias = "CL_SUBMITTED", alias = "setCallback", alias = "clSetEventCallback")]
    pub fn on_submitted(
        &self,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        on_complete(self.watch(&[Status::Submitted, Status::Running]), None, callback)
    }

    /// Like [`on_complete`](Completion::on_complete), once the command is running or further.
    #[doc(alias = "CL_RUNNING")]
    pub fn on_running(
        &self,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        on_complete(self.watch(&[Status::Running]), None, callback)
    }

    fn watch(&self, also_done: &'static [Status]) -> Arc<dyn Source> {
        Arc::new(Watched { event: self.clone(), also_done, flushed: AtomicBool::new(false) })
    }
}

/// An event that is polled again and again, by a wait or for a callback.
struct Watched {
    event: Event,
    also_done: &'static [Status],
    flushed: AtomicBool,
}

impl Source for Watched {
    fn query(&self) -> Result<bool> {
        poll(&self.event, self.also_done, &self.flushed)
    }
}

impl Sealed for Event {
    #[inline]
    fn query_once(&self) -> Result<bool> {
        poll(self, &[], &AtomicBool::new(false))
    }

    fn source(&self) -> Arc<dyn Source> {
        self.watch(&[])
    }
}

impl Completion for Event {}
awaitable!(impl Event, impl &Event);

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    /// The laziest driver that the specification allows.
    #[derive(Default)]
    struct Lazy {
        flushed: Cell<bool>,
        blocked: Cell<bool>,
        visible: Cell<bool>,
    }

    impl Polled for Lazy {
        fn status(&self) -> Result<Status> {
            let ran = self.flushed.get() && !self.blocked.get();
            Ok(if ran { Status::Complete } else { Status::Queued })
        }

        fn flush_queue(&self) -> Result<bool> {
            assert!(!self.flushed.replace(true), "it was flushed twice");
            Ok(true)
        }

        fn make_visible(&self) -> Result<()> {
            assert!(self.flushed.get(), "this would block");
            self.visible.set(true);
            Ok(())
        }
    }

    #[test]
    fn polling_flushes_and_makes_results_visible_before_success() {
        let event = Lazy::default();
        assert!(poll(&event, &[], &AtomicBool::new(false)).unwrap(), "the queue was never flushed");
        assert!(event.visible.get());
    }

    #[test]
    fn a_watched_event_flushes_once_however_long_it_is_blocked() {
        let event = Lazy { blocked: true.into(), ..Lazy::default() };
        let flushed = AtomicBool::new(false);
        assert!((0..3).all(|_| !poll(&event, &[], &flushed).unwrap()));
        event.blocked.set(false);
        assert!(poll(&event, &[], &flushed).unwrap());
    }
}
