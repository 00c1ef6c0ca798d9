//! Holds Python objects for the device, and passes them to a Python thread to be released.

use crate::error::Result;
use crate::python_call::call;
use cuda_event::{Completion, Marker};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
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
    static THREAD: PyOnceLock<()> = PyOnceLock::new();
    marker.keep_alive(Kept(Some(object)))?;
    THREAD.get_or_try_init(py, || {
        call(&py.import("cuda_event._threads")?.getattr("start_releasing")?, ()).map(drop)
    })?;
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
