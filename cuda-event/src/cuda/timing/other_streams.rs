//! Finds how long a context's other streams go on after one stream has finished.

use crate::backend::contract::OtherQueues;
use crate::cuda::capture::Relaxed;
use crate::cuda::event::Event;
use crate::cuda::stream::BorrowedStream;
use crate::error::Result;
use crate::wait::Completion;

pub(super) struct OtherStreams<'a> {
    stream: BorrowedStream<'a>,
    in_stream: Event,
    in_context: Event,
}

impl<'a> OtherStreams<'a> {
    pub fn new(stream: BorrowedStream<'a>) -> Result<Self> {
        let context = stream.context()?;
        Ok(Self { stream, in_stream: Event::new(&context)?, in_context: Event::new(&context)? })
    }
}

impl OtherQueues for OtherStreams<'_> {
    fn follow(&self) -> Result<()> {
        self.in_stream.record(self.stream)?;
        self.in_stream.context().wait_event(&self.in_stream)
    }

    fn record_ends(&self) -> Result<()> {
        self.in_stream.record(self.stream)?;
        self.in_context.context().record_event(&self.in_context)
    }

    fn wait_overhang(&self) -> Result<f64> {
        self.in_context.wait()?;
        let _relaxed = Relaxed::enter()?;
        Ok(f64::from(self.in_context.elapsed_ms_since(&self.in_stream)?) / 1e3)
    }
}
