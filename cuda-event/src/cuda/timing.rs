//! What timing needs of CUDA.

use super::{BorrowedStream, Gate, Stream, StreamExt, TimedMarker};
use crate::backend::contract::{DeviceId, Hold, Queue, Repeatable, StampQueue, Timestamp};
use crate::error::{ErrorKind, Result};
use cache_flusher::CacheFlusher;
use std::time::Duration;

mod cache_flusher;

impl StampQueue for BorrowedStream<'_> {
    type Stamp = TimedMarker;
    type Owned = Stream;

    #[inline]
    fn stamp(&self) -> Result<TimedMarker> {
        self.mark_timed()
    }

    fn wait_for(&self, stamp: &TimedMarker) -> Result<()> {
        self.wait_event(stamp)
    }

    fn new_queue_beside(&self) -> Result<Stream> {
        Stream::non_blocking(&self.context()?)
    }
}

impl Timestamp for TimedMarker {
    fn seconds_after(&self, other: &Self) -> Result<f64> {
        Ok(f64::from(self.elapsed_ms_since(other)?) / 1e3)
    }
}

impl Queue for BorrowedStream<'_> {
    fn address(&self) -> usize {
        self.as_raw().addr()
    }

    fn device(&self) -> Result<DeviceId> {
        Ok(DeviceId { context: self.context()?.as_raw().addr(), device: 0 })
    }

    fn hold(&self, limit: Duration) -> Result<Box<dyn Hold>> {
        Ok(Box::new(StreamExt::hold(self, limit)?))
    }

    fn cache_flusher(&self) -> Result<Box<dyn Repeatable + '_>> {
        Ok(Box::new(CacheFlusher::new(*self)?))
    }
}

impl Hold for Gate {
    fn release(self: Box<Self>) -> Result<bool> {
        match self.open() {
            Err(error) if error.kind() == ErrorKind::GateExpired => Ok(false),
            opened => opened.map(|()| true),
        }
    }
}
