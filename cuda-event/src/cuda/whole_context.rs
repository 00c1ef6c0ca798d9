//! Records and waits that cover every stream of a context.

use super::context::Context;
use super::dependency::Dependency;
use super::event::Event;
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
        let waits_ahead = awaited.waits_ahead()?;
        // SAFETY: both handles are borrowed from their keepers.
        unsafe { driver!(cuCtxWaitEvent(self.as_raw(), awaited.raw().as_raw())) }?;
        self.put_behind(&waits_ahead.0);
        Ok(())
    }
}
