//! Asks whether a stream that belongs to another thread has work.
//!
//! That thread may begin a capture at any moment, and the driver has no way to ask that is safe
//! then. A query invalidates the capture, and a record can crash the driver. Only the question
//! whether it is capturing is harmless. Captures come in bursts, so we watch for one first, and
//! leave the stream alone for a while after seeing any.

use crate::cuda::BorrowedStream;
use crate::cuda::driver::{Relaxed, is};
use crate::os::lock::unpoisoned;
use crate::sys::CUresult;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Longer than a thread takes from the end of one capture to the start of the next, in a loop.
const WATCH: Duration = Duration::from_micros(500);
const REST_AFTER_CAPTURE: Duration = Duration::from_secs(5);

/// Remembers when one stream was last seen capturing.
#[derive(Default)]
pub struct IdleQuestion(Mutex<Option<Instant>>);

impl IdleQuestion {
    /// Returns `None` if the stream cannot be asked. This blocks while a launch there is blocked.
    pub fn ask(&self, stream: BorrowedStream<'_>) -> Option<bool> {
        let _entered = stream.enter().ok()?;
        let _relaxed = Relaxed::enter().ok()?;
        let (mut last_capture, began) = (unpoisoned(self.0.lock()), Instant::now());
        loop {
            let has_watched = began.elapsed() >= WATCH;
            if stream.capturing().ok()? {
                *last_capture = Some(Instant::now());
                return None;
            }
            if has_watched {
                break;
            }
        }
        if last_capture.is_some_and(|seen| began - seen < REST_AFTER_CAPTURE) {
            return None;
        }
        // SAFETY: the stream is borrowed from its keeper.
        match unsafe { driver!(cuStreamQuery(stream.as_raw())) } {
            Ok(()) => Some(true),
            Err(error) => is(&error, CUresult::CUDA_ERROR_NOT_READY).then_some(false),
        }
    }
}
