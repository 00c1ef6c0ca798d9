//! Events in a graph that is being captured.

use super::owned::Event;
use super::shared::SharedEvent;
use crate::cuda::capture::Capture;
use crate::cuda::driver::check_driver;
use crate::cuda::stream::{AsStream, BorrowedStream};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{CUresult, CUuserObject_flags};
use crate::wait::drop_later;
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
        self.tracked.record_external(stream)
    }

    /// Makes the graph that `stream` is capturing share this event. The caller has entered it.
    ///
    /// # Safety
    ///
    /// No other thread may end the capture or use its graph during this call.
    pub(crate) unsafe fn tie_to_capture(
        &self,
        stream: BorrowedStream<'_>,
        call: &'static str,
    ) -> Result<()> {
        let Some(Capture { graph, .. }) = stream.capture()? else {
            if stream.capturing()? {
                return check_driver(call, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
            }
            let advice = "external records and waits are only for a capturing stream; \
                          use record and wait_event outside a capture";
            return Err(Error::new(ErrorKind::NotCapturing, call, advice));
        };
        let mut object = null_mut();
        let _entered = self.context().enter()?;
        let share = Arc::into_raw(self.tracked.share()).cast_mut();
        let flags = CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0;
        // SAFETY: the share is freed once: here if there is no object, or else by its destructor.
        // The graph is valid until its capture ends, which the caller rules out.
        unsafe {
            driver!(cuUserObjectCreate(&mut object, share.cast(), Some(release_share), 1, flags))
                .inspect_err(|_| drop(Arc::from_raw(share)))?;
            let retained = driver!(cuGraphRetainUserObject(graph, object, 1, 0));
            retained.and(driver!(cuUserObjectRelease(object, 1)))
        }
    }
}

/// Runs on a driver thread, which may not call the driver.
unsafe extern "C" fn release_share(share: *mut c_void) {
    // SAFETY: `tie_to_capture` made it from an `Arc`, and the driver calls this once.
    drop_later(unsafe { Arc::from_raw(share.cast::<SharedEvent>()) });
}
