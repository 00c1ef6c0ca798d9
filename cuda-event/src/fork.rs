//! Notices a `fork`. The child has none of our threads, and its locks may be held for ever.

use crate::error::{Error, ErrorKind, Result};
use std::sync::atomic::{AtomicBool, Ordering};

mod stay_loaded;

static FORKED: AtomicBool = AtomicBool::new(false);

/// Starts watching. Each back end calls this before it first uses its driver.
pub(crate) fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if WATCHING.load(Ordering::Relaxed) || WATCHING.swap(true, Ordering::Relaxed) {
        return;
    }
    // From here on, the system may be given our code to run later: handlers, threads, callbacks.
    stay_loaded::pin_this_library();
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKED.store(true, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

#[inline]
pub(crate) fn in_child() -> bool {
    FORKED.load(Ordering::Relaxed)
}

#[inline]
pub(crate) fn check(call: &'static str) -> Result<()> {
    if in_child() { Err(forked(call)) } else { Ok(()) }
}

#[cold]
fn forked(call: &'static str) -> Error {
    let advice = "the driver cannot be used in the child of a fork; start a new program instead";
    Error::new(ErrorKind::Forked, call, advice)
}
