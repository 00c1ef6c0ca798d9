//! The captures that are open in this process.

use super::stream_id::StreamId;
use crate::driver::{self, Handle};
use crate::sync::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The stream that began each, with its context if we know that.
static OPEN: Mutex<Vec<(StreamId, Option<Handle>)>> = Mutex::new(Vec::new());
static ANY_IS_OPEN: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn any_is_open() -> bool {
    ANY_IS_OPEN.load(SeqCst)
}

/// Whether a capture takes the stream's work. Asking the driver at every launch would be slow, so
/// we do that only if we know of a capture, or could have missed one.
///
/// # Safety
///
/// The stream must be alive.
#[inline]
pub unsafe fn takes(stream: Handle) -> bool {
    // SAFETY: the caller vouches for the stream.
    (any_is_open() || driver::is_newer_than_our_headers())
        && unsafe { driver::is_capturing(stream.pointer()) }
}

/// Call this before the driver's call, so that no wait begins unaware of the capture.
pub fn begin(stream: StreamId, context: Option<Handle>) {
    change(|open| open.push((stream, context.or_else(driver::current_context))));
}

/// Call this whenever the stream is known not to be capturing.
pub fn end(stream: StreamId) {
    change(|open| open.retain(|(began, _)| *began != stream));
}

pub fn end_all_in(context: Handle) {
    change(|open| open.retain(|(_, owner)| *owner != Some(context)));
}

fn change(change: impl FnOnce(&mut Vec<(StreamId, Option<Handle>)>)) {
    let mut open = lock(&OPEN);
    change(&mut open);
    ANY_IS_OPEN.store(!open.is_empty(), SeqCst);
}
