//! Ties all the streams of a context to the timed one, to find work that was left on another.

use crate::cuda::{BorrowedStream, Event, EventFlags, StreamExt};
use crate::error::Result;

pub struct OtherStreams<'a> {
    timed_stream: BorrowedStream<'a>,
    fork: Event,
    join: Event,
}

impl<'a> OtherStreams<'a> {
    pub fn new(timed_stream: BorrowedStream<'a>) -> Result<Self> {
        let event = || Event::with_flags(&timed_stream.context()?, EventFlags::DISABLE_TIMING);
        Ok(Self { timed_stream, fork: event()?, join: event()? })
    }

    /// Makes later work in every stream wait for the work so far in the timed one.
    pub fn fork(&self) -> Result<()> {
        self.fork.record(self.timed_stream)?;
        self.fork.context().wait_event(&self.fork)
    }

    /// Makes later work in the timed stream wait for the work so far in every stream.
    ///
    /// Time this in that stream: just after a whole context's event completes, its own timestamp can
    /// still be that of its previous record.
    pub fn join(&self) -> Result<()> {
        self.join.context().record_event(&self.join)?;
        self.timed_stream.wait_event(&self.join)
    }
}
