//! A stream that a watchdog may ask about, for as long as its user allows.

use crate::cuda::AsStream;
use crate::error::ErrorKind;
use crate::os::lock::unpoisoned;
use crate::profiler::cuda::probe;
use crate::sys::CU_STREAM_PER_THREAD;
use crate::wait::{Wait, WaitPolicy};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// An idle stream passes an event within this time, even on a device that processes share.
const TIME_TO_PASS: Duration = Duration::from_millis(10);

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
    /// It can block, as `probe` does.
    pub fn is_idle(&self) -> Option<bool> {
        let share = unpoisoned(self.0.lock());
        let event = probe(share.as_ref()?.as_stream()).ok()??;
        match Wait::new().policy(WaitPolicy::Sleep).timeout(TIME_TO_PASS).one(&event) {
            Ok(()) => Some(true),
            Err(error) => (error.kind() == ErrorKind::TimedOut).then_some(false),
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
