//! Holds Python objects for the device, and passes them to a Python thread to be released.

use crate::error::Result;
use crate::python_call::Function;
use cuda_event::{Completion, Marker};
use pyo3::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{LazyLock, Mutex};

struct Channel {
    sender: Sender<Py<PyAny>>,
    receiver: Mutex<Receiver<Py<PyAny>>>,
}

static RELEASED: LazyLock<Channel> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    Channel { sender, receiver: Mutex::new(receiver) }
});

/// The crate drops this on a thread of its own, which must not wait for the GIL.
struct Kept(Option<Py<PyAny>>);

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|object| _ = RELEASED.sender.send(object));
    }
}

pub fn keep_alive(py: Python<'_>, marker: &Marker, object: Py<PyAny>) -> Result<()> {
    static START: Function = Function::new("cuda_event._threads", "start_releasing");
    // Not a lock, since starting can run a `__del__` that comes back here.
    static STARTED: AtomicBool = AtomicBool::new(false);
    marker.keep_alive(Kept(Some(object)))?;
    if !STARTED.swap(true, Relaxed) {
        START.call(py, ()).inspect_err(|_| STARTED.store(false, Relaxed))?;
    }
    Ok(())
}

/// Block until the device is done with some kept objects, and return them.
#[pyfunction]
pub fn next_released(py: Python<'_>) -> Vec<Py<PyAny>> {
    py.detach(|| {
        let receiver = RELEASED.receiver.lock().unwrap();
        receiver.recv().into_iter().chain(receiver.try_iter()).collect()
    })
}
