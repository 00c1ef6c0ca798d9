//! What timing needs of a back end. Nothing here knows a driver.

use crate::error::Result;
use crate::wait::Completion;
use std::time::Duration;

/// A stream or command queue that can record timestamps.
///
/// These calls are made for every scope, so they use the back end's own types and do not allocate.
pub(crate) trait StampQueue: Queue {
    type Stamp: Timestamp;
    type Owned;

    /// Records a timestamp after all the work so far, and before all later work.
    fn stamp(&self) -> Result<Self::Stamp>;

    /// Makes later work wait for `stamp`, on the device.
    fn wait_for(&self, stamp: &Self::Stamp) -> Result<()>;

    /// Creates a queue on the same device that waits for no other.
    fn new_queue_beside(&self) -> Result<Self::Owned>;
}

/// A point in a queue, with the time at which the device passed it.
pub(crate) trait Timestamp: Completion {
    /// Both must have finished. It is negative if `self` came first.
    fn seconds_after(&self, other: &Self) -> Result<f64>;
}

/// The calls on a queue that are rare enough to go through `dyn`.
pub(crate) trait Queue {
    /// Tells this queue from the others of its device.
    fn address(&self) -> usize;

    fn device(&self) -> Result<DeviceId>;

    /// Holds later work until the result is released or dropped, or `limit` has passed.
    fn hold(&self, limit: Duration) -> Result<Box<dyn Hold>>;

    fn cache_flusher(&self) -> Result<Box<dyn Repeatable + '_>>;
}

/// Is equal for queues whose stamps can be compared, while their contexts are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeviceId {
    pub context: usize,
    pub device: usize,
}

pub(crate) trait Hold {
    /// Lets the work run, and returns whether it was held until now.
    fn release(self: Box<Self>) -> Result<bool>;
}

/// Work that was prepared for one queue, and can be queued there any number of times.
pub(crate) trait Repeatable {
    fn queue(&self) -> Result<()>;
}
