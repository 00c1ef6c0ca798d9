//! As much of a command queue as events need.

use super::{Context, Event, Status, codes, user_event_guard};
use crate::error::{Error, ErrorKind, Result};
use opencl_sys::*;
use std::ptr::{null, null_mut};

bitflags::bitflags! {
    /// How a [`Queue`] behaves. The bits are OpenCL's.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    #[doc(alias = "cl_command_queue_properties")]
    pub struct QueueFlags: u64 {
        /// Commands are ordered only by their wait lists and by barriers.
        const OUT_OF_ORDER = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        /// Events get timestamps.
        const PROFILING = CL_QUEUE_PROFILING_ENABLE;
    }
}

counted_object! {
    /// An OpenCL command queue. Clones share it.
    #[doc(alias = "cl_command_queue", alias = "cl::CommandQueue")]
    Queue, cl_command_queue, clRetainCommandQueue, clReleaseCommandQueue
}

impl Queue {
    /// Creates an in-order queue without profiling, on the context's first device.
    pub fn new(context: &Context) -> Result<Self, Error> {
        Self::with_flags(context, QueueFlags::empty())
    }

    /// Creates a queue on the context's first device.
    #[doc(alias = "clCreateCommandQueue")]
    pub fn with_flags(context: &Context, flags: QueueFlags) -> Result<Self, Error> {
        if !QueueFlags::all().contains(flags) {
            let advice =
                format!("{:#x} has unknown bits; use the constants of QueueFlags", flags.bits());
            return Err(Error::new(ErrorKind::UnknownFlags, "Queue::with_flags", advice));
        }
        // SAFETY: the device is the context's.
        unsafe { Self::create(context.as_raw(), context.first_device()?, flags) }
    }

    pub(crate) fn profiling_queue_beside(&self) -> Result<Self> {
        // SAFETY: `self` keeps its context and device alive.
        unsafe { Self::create(self.raw_context()?, self.raw_device()?, QueueFlags::PROFILING) }
    }

    /// # Safety
    ///
    /// The context must be alive, and have the device.
    unsafe fn create(context: cl_context, device: cl_device_id, flags: QueueFlags) -> Result<Self> {
        // SAFETY: the caller vouches for the handles, and the new reference is ours.
        unsafe { Self::from_raw(cl_create!(clCreateCommandQueue(context, device, flags.bits()))?) }
    }

    /// Returns the queue's context.
    pub fn context(&self) -> Result<Context, Error> {
        // SAFETY: a queue keeps its context alive.
        unsafe { Context::retain_raw(self.raw_context()?) }
    }

    /// Returns the flags that the queue has.
    pub fn flags(&self) -> Result<QueueFlags, Error> {
        // SAFETY: `self` keeps the queue alive, and the type is the property's.
        unsafe { cl_info!(clGetCommandQueueInfo(self.as_raw(), CL_QUEUE_PROPERTIES) -> u64) }
            .map(QueueFlags::from_bits_truncate)
    }

    /// Queues an event that completes after `after`, or after all earlier commands if that is empty.
    ///
    /// Once a command has failed, OpenCL no longer defines its queue's order: use a new queue.
    ///
    /// # Errors
    ///
    /// [`WrongContext`](ErrorKind::WrongContext) for an event of another context, and
    /// [`CommandFailed`](ErrorKind::CommandFailed) for one that has already failed.
    #[doc(alias = "clEnqueueMarkerWithWaitList", alias = "enqueueMarkerWithWaitList")]
    pub fn marker(&self, after: &[Event]) -> Result<Event, Error> {
        self.enqueue("Queue::marker", after, |count, list, event| {
            // SAFETY: the list holds `count` live events, and `event` points to a local.
            unsafe { cl!(clEnqueueMarkerWithWaitList(self.as_raw(), count, list, event)) }
        })
    }

    /// A [`marker`](Self::marker) that also holds later commands in an out-of-order queue.
    #[doc(alias = "clEnqueueBarrierWithWaitList", alias = "enqueueBarrierWithWaitList")]
    pub fn barrier(&self, after: &[Event]) -> Result<Event, Error> {
        self.enqueue("Queue::barrier", after, |count, list, event| {
            // SAFETY: as in `marker`.
            unsafe { cl!(clEnqueueBarrierWithWaitList(self.as_raw(), count, list, event)) }
        })
    }

    fn enqueue(
        &self,
        call: &'static str,
        after: &[Event],
        enqueue: impl FnOnce(cl_uint, *const cl_event, *mut cl_event) -> Result<()>,
    ) -> Result<Event> {
        let context = self.raw_context()?;
        let count = cl_uint::try_from(after.len())
            .map_err(|_| Error::new(ErrorKind::LimitReached, call, "the wait list is too long"))?;
        let earlier_work = || self.in_order_tail();
        user_event_guard::enqueue(context, after, earlier_work, || {
            for event in after {
                if event.raw_context()? != context {
                    let advice = "the wait list has an event of another context; \
                                  bridge the two with a UserEvent and on_complete";
                    return Err(Error::new(ErrorKind::WrongContext, call, advice));
                }
                if let Status::Failed(status) = event.flushed_status()? {
                    return Err(codes::failed(call, status));
                }
            }
            let mut raw = null_mut();
            // An `Event` is a transparent `cl_event`.
            enqueue(
                count,
                if after.is_empty() { null() } else { after.as_ptr().cast() },
                &mut raw,
            )?;
            // SAFETY: the new reference is ours.
            unsafe { Event::from_raw(raw) }
        })
    }

    /// An event for all the work so far, if later commands wait for that and the guard needs one.
    fn in_order_tail(&self) -> Result<Option<Event>> {
        if self.flags()?.contains(QueueFlags::OUT_OF_ORDER) || !self.is_pocl()? {
            return Ok(None);
        }
        let mut raw = null_mut();
        // SAFETY: the pointer is to a local, and the new reference is ours.
        unsafe {
            cl!(clEnqueueMarkerWithWaitList(self.as_raw(), 0, null(), &mut raw))?;
            Event::from_raw(raw).map(Some)
        }
    }

    fn is_pocl(&self) -> Result<bool> {
        let device = self.raw_device()?;
        // SAFETY: `self` keeps the device alive, and each type fits its property.
        let name = unsafe {
            let platform = cl_info!(clGetDeviceInfo(device, CL_DEVICE_PLATFORM) -> cl_platform_id)?;
            cl_info!(clGetPlatformInfo(platform, CL_PLATFORM_NAME) -> [u8; 64])
        };
        Ok(name.is_ok_and(|name| name.starts_with(b"Portable Computing Language")))
    }

    pub(crate) fn raw_device(&self) -> Result<cl_device_id> {
        // SAFETY: `self` keeps the queue alive, and the type is the property's.
        unsafe { cl_info!(clGetCommandQueueInfo(self.as_raw(), CL_QUEUE_DEVICE) -> cl_device_id) }
    }

    pub(crate) fn raw_context(&self) -> Result<cl_context> {
        // SAFETY: `self` keeps the queue alive, and the type is the property's.
        unsafe { cl_info!(clGetCommandQueueInfo(self.as_raw(), CL_QUEUE_CONTEXT) -> cl_context) }
    }
}
