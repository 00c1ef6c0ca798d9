//! Records and waits that cover every stream of a context.

use super::context::Context;
use super::dependency::{Awaited, Dependency, HasEvent};
use super::event::Event;
use super::stream::Stream;
use super::stream_ext::StreamExt;
use crate::error::Error;

impl Context {
    /// Records `event` after all work so far in every stream of this context.
    ///
    /// This invalidates any capture that is running in the context, and one that begins or ends
    /// just then can crash the driver. The record cannot be timed: make a stream wait for it, and
    /// time that stream.
    ///
    /// # Errors
    ///
    /// [`DriverTooOld`](crate::ErrorKind::DriverTooOld) before CUDA 12.5.
    #[doc(alias = "cuCtxRecordEvent")]
    pub fn record_event(&self, event: &Event) -> Result<(), Error> {
        event.tracked.record_context(self)
    }

    /// Makes all later work in every stream of this context wait for `event`, on the device.
    ///
    /// It harms captures as [`record_event`](Self::record_event) does.
    ///
    /// # Errors
    ///
    /// [`DriverTooOld`](crate::ErrorKind::DriverTooOld) before CUDA 12.5.
    #[doc(alias = "cuCtxWaitEvent")]
    pub fn wait_event(&self, event: impl Dependency) -> Result<(), Error> {
        let awaited = event.awaited();
        if awaited.imported().is_some() {
            // Only a stream's wait can be followed by a marker, which says how long to keep the event.
            let relay = Stream::non_blocking(self)?;
            relay.wait_event(&event)?;
            return self.wait_for(relay.mark()?.awaited());
        }
        self.wait_for(awaited)
    }

    fn wait_for(&self, awaited: Awaited<'_>) -> Result<(), Error> {
        let waits_ahead = awaited.waits_ahead()?;
        // SAFETY: both handles are borrowed from their keepers.
        unsafe { driver!(cuCtxWaitEvent(self.as_raw(), awaited.raw().as_raw())) }?;
        self.put_behind(&waits_ahead);
        Ok(())
    }
}
