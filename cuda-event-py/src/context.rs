//! Chooses the context for a default stream or a new event, as the CUDA runtime would.

use crate::error::Result;
use cuda_event::{Context, Error, ErrorKind};
use pyo3::prelude::*;
use std::ptr::null_mut;
use std::sync::Mutex;

/// Returns the context whose default stream a launch from this thread would go to, if there is one.
///
/// The runtime uses the current context if it is on `device`, and otherwise the primary one.
pub fn for_default_stream(py: Python<'_>, device: Option<usize>) -> Result<Option<Context>, Error> {
    match (device, Context::current_device()?) {
        (Some(named), current) if current != Some(named) => primary(py, named).map(Some),
        // SAFETY: every context has this stream. We retain a primary context, and the manual
        // requires a context that the program made itself to outlive our objects.
        (_, Some(current)) => match unsafe { Context::of_stream(null_mut(), ()) } {
            // A reset leaves its context current, and the runtime's next call starts it again.
            Err(error) if error.kind() == ErrorKind::ContextDestroyed => primary(py, current),
            found => found,
        }
        .map(Some),
        (_, None) => Ok(None),
    }
}

/// Returns the context for a new event: the device's, or else the current one, or else device 0's.
pub fn for_event(py: Python<'_>, device: Option<usize>) -> Result<Context, Error> {
    if let Some(device) = device {
        return primary(py, device);
    }
    match for_default_stream(py, None) {
        Ok(Some(current)) => Ok(current),
        Err(error) if error.kind() != ErrorKind::WrongContext => Err(error),
        // There is no current context, or it is a green one, which shares the primary's events.
        _ => primary(py, Context::current_device()?.unwrap_or(0)),
    }
}

/// Returns a device's primary context, and keeps it for the rest of the process. Otherwise dropping
/// our last object could destroy it, and each new one would be slow to make.
fn primary(py: Python<'_>, device: usize) -> Result<Context, Error> {
    static KEPT: Mutex<Vec<Context>> = Mutex::new(Vec::new());
    let context = py.detach(|| Context::primary(device))?;
    let mut kept = KEPT.lock().unwrap();
    if !kept.contains(&context) {
        kept.push(context.clone());
    }
    Ok(context)
}

/// Fails in the child of a fork, where our locks may be held for ever.
pub fn refuse_after_fork() -> Result<(), Error> {
    match Context::current_device() {
        Err(error) if error.kind() == ErrorKind::Forked => Err(error),
        _ => Ok(()),
    }
}
