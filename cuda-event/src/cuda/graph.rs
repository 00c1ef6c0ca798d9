//! Events in a graph that is being captured.

use super::codes::check_driver;
use super::event::Event;
use super::stream::{AsStream, BorrowedStream};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{CUevent_record_flags, CUresult, CUstreamCaptureStatus, CUuserObject_flags};
use crate::wait::{Sealed, Source, drop_later};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

impl Event {
    /// Adds a node to the graph that `stream` is capturing, which records the event at each replay.
    ///
    /// The host and other streams can then wait for it and time it. The graph and its executables
    /// keep the event alive.
    ///
    /// # Errors
    ///
    /// [`NotCapturing`](ErrorKind::NotCapturing) outside a capture.
    ///
    /// # Safety
    ///
    /// No other thread may end the capture or use its graph during this call.
    #[doc(alias = "cuEventRecordWithFlags", alias = "cudaEventRecordWithFlags")]
    pub unsafe fn record_external(&self, stream: impl AsStream) -> Result<(), Error> {
        let stream = stream.as_stream();
        let _entered = stream.enter()?;
        // SAFETY: the caller has the capture to itself.
        unsafe { self.tie_to_capture(stream, "record_external") }?;
        let flags = CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL.0;
        // SAFETY: both handles are borrowed from their keepers.
        let outcome =
            unsafe { driver!(cuEventRecordWithFlags(self.as_raw(), stream.as_raw(), flags)) };
        self.recorded(outcome)
    }

    /// [`record`](Self::record) for a stream that may be capturing, at the cost of one more call.
    ///
    /// The driver invalidates a capture if the host asks about an event recorded in it. After this
    /// call, asking gives [`CapturedEvent`](ErrorKind::CapturedEvent) and leaves the capture whole,
    /// until the event is next recorded through `self`.
    pub fn record_guarded(&self, stream: impl AsStream) -> Result<(), Error> {
        let stream = stream.as_stream();
        let _entered = stream.enter()?;
        if !stream.capturing()? {
            return self.record(stream);
        }
        // Set first, so that a poll on another thread is kept out too.
        let was_captured = self.set_captured(true);
        self.as_borrowed().record(stream).inspect_err(|_| _ = self.set_captured(was_captured))
    }

    /// Makes the graph that `stream` is capturing share this event. The caller has entered it.
    ///
    /// # Safety
    ///
    /// No other thread may end the capture or use its graph during this call.
    pub(super) unsafe fn tie_to_capture(
        &self,
        stream: BorrowedStream<'_>,
        call: &'static str,
    ) -> Result<()> {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let (mut graph, mut object) = (null_mut(), null_mut());
        // SAFETY: the stream is borrowed from its keeper, and the pointers are null or to locals.
        unsafe {
            let stream = stream.as_raw();
            driver!(cuStreamGetCaptureInfo(
                stream,
                &mut status,
                null_mut(),
                &mut graph,
                null_mut(),
                null_mut()
            ))
        }?;
        if status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
            let advice = "external records and waits are only for a capturing stream; \
                          use record and wait_event outside a capture";
            return Err(Error::new(ErrorKind::NotCapturing, call, advice));
        }
        if status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_INVALIDATED {
            return check_driver(call, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        }
        let _entered = self.context().enter()?;
        let share = Box::into_raw(Box::new(self.shared_source()));
        let flags = CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0;
        // SAFETY: the share is freed once: here if there is no object, or else by its destructor.
        // The graph is valid until its capture ends, which the caller rules out.
        unsafe {
            driver!(cuUserObjectCreate(&mut object, share.cast(), Some(release_share), 1, flags))
                .inspect_err(|_| drop(Box::from_raw(share)))?;
            let retained = driver!(cuGraphRetainUserObject(graph, object, 1, 0));
            retained.and(driver!(cuUserObjectRelease(object, 1)))
        }
    }
}

/// Runs on a driver thread, which may not call the driver.
unsafe extern "C" fn release_share(share: *mut c_void) {
    // SAFETY: `tie_to_capture` boxed it, and the driver calls this once.
    drop_later(unsafe { Box::from_raw(share.cast::<Arc<dyn Source>>()) });
}
