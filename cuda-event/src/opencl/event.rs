//! An OpenCL event, and what it says about itself.

use super::{CommandType, Context, Queue, Status};
use crate::error::{Error, Result};
use opencl_sys::*;

counted_object! {
    /// One command's event, or a user event's. Clones share it by the driver's reference count.
    ///
    /// Wait for it through [`Completion`](crate::Completion) or `.await`. A failed event is
    /// [`CommandFailed`](crate::ErrorKind::CommandFailed) from every kind of wait.
    ///
    /// `Option<Event>` has the layout of a `cl_event`, with `None` as null.
    #[doc(alias = "cl_event", alias = "cl::Event", alias = "clRetainEvent", alias = "clReleaseEvent")]
    Event, cl_event, clRetainEvent, clReleaseEvent
}

impl Event {
    /// Returns how far the command has got. Unlike a wait, this does not flush its queue or make
    /// its results visible.
    #[inline]
    #[doc(alias = "CL_EVENT_COMMAND_EXECUTION_STATUS", alias = "clGetEventInfo", alias = "getInfo")]
    pub fn status(&self) -> Result<Status, Error> {
        // SAFETY: `self` keeps the event alive, and the type is the property's.
        unsafe {
            cl_info!(clGetEventInfo(self.as_raw(), CL_EVENT_COMMAND_EXECUTION_STATUS) -> cl_int)
        }
        .map(Status::from_raw)
    }

    /// Returns the command's queue, or `None` for a user event.
    ///
    /// # Safety
    ///
    /// Something must still hold the queue: OpenCL does not promise that its events do.
    #[doc(alias = "CL_EVENT_COMMAND_QUEUE")]
    pub unsafe fn queue(&self) -> Result<Option<Queue>, Error> {
        let raw = self.raw_queue()?;
        // SAFETY: the caller keeps the queue alive.
        (!raw.is_null()).then(|| unsafe { Queue::retain_raw(raw) }).transpose()
    }

    /// Returns the event's context.
    #[doc(alias = "CL_EVENT_CONTEXT")]
    pub fn context(&self) -> Result<Context, Error> {
        // SAFETY: an event keeps its context alive.
        unsafe { Context::retain_raw(self.raw_context()?) }
    }

    /// Returns what sort of command the event belongs to.
    #[doc(alias = "CL_EVENT_COMMAND_TYPE")]
    pub fn command_type(&self) -> Result<CommandType, Error> {
        // SAFETY: as in `status`.
        unsafe { cl_info!(clGetEventInfo(self.as_raw(), CL_EVENT_COMMAND_TYPE) -> cl_uint) }
            .map(CommandType::from_raw)
    }

    /// Returns the driver's reference count, which is only good for finding leaks.
    #[doc(alias = "CL_EVENT_REFERENCE_COUNT")]
    pub fn reference_count(&self) -> Result<u32, Error> {
        // SAFETY: as in `status`.
        unsafe { cl_info!(clGetEventInfo(self.as_raw(), CL_EVENT_REFERENCE_COUNT) -> cl_uint) }
    }

    pub(super) fn raw_queue(&self) -> Result<cl_command_queue> {
        // SAFETY: as in `status`.
        unsafe {
            cl_info!(clGetEventInfo(self.as_raw(), CL_EVENT_COMMAND_QUEUE) -> cl_command_queue)
        }
    }

    pub(super) fn raw_context(&self) -> Result<cl_context> {
        // SAFETY: as in `status`.
        unsafe { cl_info!(clGetEventInfo(self.as_raw(), CL_EVENT_CONTEXT) -> cl_context) }
    }
}
