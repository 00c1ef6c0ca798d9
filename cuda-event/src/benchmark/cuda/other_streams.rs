//! Times all the streams of a context together, to find work that a closure left on another one.

use crate::cuda::{BorrowedStream, Event};
use crate::error::Result;
use crate::wait::Completion;

pub struct OtherStreams<'a> {
    timed_stream: BorrowedStream<'a>,
    start: Event,
    end: Event,
}

impl<'a> OtherStreams<'a> {
    pub fn new(timed_stream: BorrowedStream<'a>) -> Result<Self> {
        let context = timed_stream.context()?;
        Ok(Self { timed_stream, start: Event::new(&context)?, end: Event::new(&context)? })
    }

    pub fn wait_for_all(&self) -> Result<()> {
        self.record_end()?;
        self.end.wait()
    }

    /// Makes later work in every stream wait for the work so far in the timed one.
    pub fn record_start(&self) -> Result<()> {
        self.start.record(self.timed_stream)?;
        self.start.context().wait_event(&self.start)
    }

    /// Records the end of the work so far in every stream.
    pub fn record_end(&self) -> Result<()> {
        self.end.context().record_event(&self.end)
    }

    /// Waits for that end, and returns its seconds after the start.
    pub fn wait_elapsed(&self) -> Result<f64> {
        self.end.wait()?;
        Ok(f64::from(self.end.elapsed_ms_since(&self.start)?) / 1e3)
    }
}
