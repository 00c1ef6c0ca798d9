//! Waiting for an event. Drivers' own callbacks and waits miss failures, so we poll its status.

use super::{Event, Status, codes};
use crate::error::{Error, Result};
use crate::wait::{Completion, Source, awaitable, completes_as_source};

/// The calls of one poll, apart from the driver so that a test can see their order.
trait Polled {
    fn status(&self) -> Result<Status>;
    fn flush_queue(&self) -> Result<()>;
    fn make_visible(&self) -> Result<()>;
}

/// Nothing promises that a queued command ever starts unless its queue is flushed.
fn flushed_status(event: &impl Polled) -> Result<Status> {
    let status = event.status()?;
    if status == Status::Queued {
        event.flush_queue()?;
    }
    Ok(status)
}

fn poll(event: &impl Polled, also_done: &[Status]) -> Result<bool> {
    match flushed_status(event)? {
        Status::Failed(status) => Err(codes::failed("an OpenCL command", status)),
        Status::Complete => event.make_visible().map(|()| true),
        status => Ok(also_done.contains(&status)),
    }
}

impl Polled for Event {
    fn status(&self) -> Result<Status> {
        self.status()
    }

    fn flush_queue(&self) -> Result<()> {
        let queue = self.raw_queue()?;
        // SAFETY: a queue lives until its commands have finished, and this one was just seen
        // not to have started. PoCL and NVIDIA keep it for as long as its events.
        if queue.is_null() { Ok(()) } else { unsafe { cl!(clFlush(queue)) } }
    }

    /// A status is no synchronisation point. This is, and returns at once for a complete event.
    fn make_visible(&self) -> Result<()> {
        // SAFETY: the list is one live event.
        unsafe { cl!(clWaitForEvents(1, &self.as_raw())) }
    }
}

impl Event {
    pub(super) fn flushed_status(&self) -> Result<Status> {
        flushed_status(self)
    }

    /// Like [`on_complete`](Completion::on_complete), once the command is submitted or further.
    #[doc(alias = "CL_SUBMITTED", alias = "setCallback", alias = "clSetEventCallback")]
    pub fn on_submitted(
        &self,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        Milestone(self.clone(), &[Status::Submitted, Status::Running]).on_complete(callback)
    }

    /// Like [`on_complete`](Completion::on_complete), once the command is running or further.
    #[doc(alias = "CL_RUNNING")]
    pub fn on_running(
        &self,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        Milestone(self.clone(), &[Status::Running]).on_complete(callback)
    }
}

#[derive(Clone)]
struct Milestone(Event, &'static [Status]);

impl Source for Event {
    fn query(&self) -> Result<bool> {
        poll(self, &[])
    }
}

impl Source for Milestone {
    fn query(&self) -> Result<bool> {
        poll(&self.0, self.1)
    }
}

completes_as_source!(Event);
completes_as_source!(Milestone);
awaitable!(Event);

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    /// The laziest driver that the specification allows.
    #[derive(Default)]
    struct Lazy {
        flushed: Cell<bool>,
        visible: Cell<bool>,
    }

    impl Polled for Lazy {
        fn status(&self) -> Result<Status> {
            Ok(if self.flushed.get() { Status::Complete } else { Status::Queued })
        }

        fn flush_queue(&self) -> Result<()> {
            self.flushed.set(true);
            Ok(())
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
        assert!(!poll(&event, &[]).unwrap());
        assert!(poll(&event, &[]).unwrap(), "the queue was never flushed");
        assert!(event.visible.get());
    }
}
