//! Holds Python objects for the device, and passes them to a Python thread to be released.
//!
//! That thread needs the GIL, which a tight loop gives up too briefly for it to take. So a caller
//! waits for it when it falls behind. The caller never releases objects itself, since a finalizer
//! may block on the device, or need a lock that the caller holds.

use crate::context::refuse_after_fork;
use crate::error::Result;
use crate::python_call::Function;
use cuda_event::internal::{keep_alive_until, relax_this_thread};
use cuda_event::{Completion, Marker};
use pyo3::prelude::*;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// Callers wait while this many objects are due.
const MAX_DUE: usize = 16;
/// The wait has a limit, so that a blocked finalizer cannot block callers for ever.
const WAIT_PER_OBJECT: Duration = Duration::from_micros(50);
const MAX_WAIT: Duration = Duration::from_millis(10);

/// The objects that the device is done with, oldest first.
static DUE: Mutex<VecDeque<Py<PyAny>>> = Mutex::new(VecDeque::new());
static SOME_ARE_DUE: Condvar = Condvar::new();
static NONE_ARE_DUE: Condvar = Condvar::new();

thread_local! {
    static IS_RELEASE_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// The crate drops this on a thread of its own, which must not wait for the GIL.
struct Kept(Option<Py<PyAny>>);

impl Drop for Kept {
    fn drop(&mut self) {
        let mut due = DUE.lock().unwrap();
        due.extend(self.0.take());
        if due.len() == 1 {
            SOME_ARE_DUE.notify_one();
        }
    }
}

#[cfg(not(Py_GIL_DISABLED))]
fn reference_for_another_thread(object: &Bound<'_, PyAny>) -> Py<PyAny> {
    object.clone().unbind()
}

/// Free-threaded Python has two counts: one for the thread that made the object, and one that the
/// others share. If the release thread dropped a reference from the first, the maker's thread would
/// run the finalizer, at any point in its own work. So ours goes in the shared count.
#[cfg(Py_GIL_DISABLED)]
fn reference_for_another_thread(object: &Bound<'_, PyAny>) -> Py<PyAny> {
    /// The two lowest bits of the shared count are flags.
    const ONE_SHARED_REFERENCE: isize = 1 << 2;
    // SAFETY: the object is alive, and this is what `Py_INCREF` does on every other thread.
    unsafe {
        (*object.as_ptr()).ob_ref_shared.fetch_add(ONE_SHARED_REFERENCE, Relaxed);
        Bound::from_owned_ptr(object.py(), object.as_ptr()).unbind()
    }
}

pub fn keep_alive(marker: &Marker, object: &Bound<'_, PyAny>) -> Result<()> {
    let py = object.py();
    refuse_after_fork()?;
    // These can give up the GIL, so they come first. If the object were released during this call,
    // the caller's own reference could be the last, and the finalizer would run on its thread.
    let started = start_release_thread(py);
    wait_for_backlog(py);
    let kept = Kept(Some(reference_for_another_thread(object)));
    match marker.is_complete() {
        Ok(true) => drop(kept),
        _ => keep_alive_until(marker, kept)?,
    }
    Ok(started?)
}

fn start_release_thread(py: Python<'_>) -> PyResult<()> {
    static START: Function = Function::new("cuda_event._threads", "start_releasing");
    // Not a lock, since starting can run a `__del__` that comes back here.
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.swap(true, Relaxed) {
        START.call(py, ()).inspect_err(|_| STARTED.store(false, Relaxed))?;
    }
    Ok(())
}

fn wait_for_backlog(py: Python<'_>) {
    let backlog = DUE.lock().unwrap().len();
    if backlog >= MAX_DUE && !IS_RELEASE_THREAD.get() {
        let limit = WAIT_PER_OBJECT.saturating_mul(backlog as u32).min(MAX_WAIT);
        let is_behind = |due: &mut VecDeque<_>| due.len() >= MAX_DUE;
        py.detach(|| drop(NONE_ARE_DUE.wait_timeout_while(DUE.lock().unwrap(), limit, is_behind)));
    }
}

#[pyfunction]
pub fn next_released(py: Python<'_>) -> Py<PyAny> {
    IS_RELEASE_THREAD.set(true);
    relax_this_thread();
    loop {
        // Giving up the GIL between objects could cost a whole switch interval for each.
        if let Some(object) = DUE.lock().unwrap().pop_front() {
            return object;
        }
        py.detach(|| {
            NONE_ARE_DUE.notify_all();
            drop(SOME_ARE_DUE.wait_while(DUE.lock().unwrap(), |due| due.is_empty()));
        });
    }
}
