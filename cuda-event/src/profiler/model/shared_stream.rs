//! A stream that a watchdog may ask about, for as long as its user allows.

use crate::cuda::AsStream;
use crate::cuda::driver::{Relaxed, is};
use crate::os::lock::unpoisoned;
use crate::sys::{CU_STREAM_PER_THREAD, CUresult};
use std::fmt;
use std::sync::{Arc, Mutex};

/// It holds nothing once it has been revoked.
#[derive(Default)]
pub struct SharedStream(Mutex<Option<Arc<dyn AsStream + Send + Sync>>>);

impl SharedStream {
    pub fn new(share: Option<Arc<dyn AsStream + Send + Sync>>) -> Self {
        // That handle would mean the watchdog's own stream.
        Self(Mutex::new(share.filter(|it| it.as_stream().as_raw() != CU_STREAM_PER_THREAD)))
    }

    /// Returns whether the stream has finished all its work, or `None` if it cannot be asked.
    ///
    /// This blocks while another thread is blocked in a launch there.
    pub fn is_idle(&self) -> Option<bool> {
        let share = unpoisoned(self.0.lock());
        let stream = share.as_ref()?.as_stream();
        let _entered = stream.enter().ok()?;
        let _relaxed = Relaxed::enter().ok()?;
        // A query would invalidate the stream's capture.
        if stream.capturing().ok()? {
            return None;
        }
        // SAFETY: the share keeps the stream alive.
        match unsafe { driver!(cuStreamQuery(stream.as_raw())) } {
            Ok(()) => Some(true),
            Err(error) => is(&error, CUresult::CUDA_ERROR_NOT_READY).then_some(false),
        }
    }

    /// Waits for a question that is under way, and lets go of the stream.
    pub fn revoke(&self) {
        let _dropped_unlocked = unpoisoned(self.0.lock()).take();
    }
}

impl fmt::Debug for SharedStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedStream").finish_non_exhaustive()
    }
}
