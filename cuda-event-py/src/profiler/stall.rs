//! Stall reports, and their way from the crate's watchdog to a Python thread.

use super::profile::Running;
use crate::error::{Exception, Result};
use crate::python_call::Function;
use cuda_event::profiler_types::{self, StallCause, StallWatch};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PySet, PyTuple};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};

/// Watches for stalls until it is closed, or its `with` block ends.
#[pyclass(frozen, module = "cuda_event")]
pub struct Subscription {
    watchdog: Mutex<Option<profiler_types::Subscription>>,
    stalls: Mutex<Receiver<profiler_types::Stall>>,
}

impl Subscription {
    pub fn start<'py>(
        profiler: &cuda_event::Profiler,
        handlers: &Bound<'py, PySet>,
        watch: StallWatch,
        handler: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, Self>> {
        static START: Function = Function::new("cuda_event._threads", "start_reporting");
        if let Some(handler) = handler.filter(|handler| !handler.is_callable()) {
            let complaint = format!("the handler must be callable, not {handler:?}");
            return Err(PyTypeError::new_err(complaint).into());
        }
        let (sender, stalls) = mpsc::channel();
        let has_handler = handler.is_some();
        let watchdog = profiler.on_stall(watch, move |stall| {
            if !has_handler {
                stall.print();
            }
            if has_handler || stall.thread_number().is_some() {
                let _ = sender.send(stall.clone());
            }
        })?;
        let this = Self { watchdog: Mutex::new(Some(watchdog)), stalls: Mutex::new(stalls) };
        let this = Bound::new(handlers.py(), this)?;
        // The thread also keeps the subscription, so that the caller need not.
        START.call(this.py(), (&this, handler, handlers))?;
        Ok(this)
    }
}

#[pymethods]
impl Subscription {
    /// Stop watching. Stalls that were already found are still reported.
    fn close(&self, py: Python<'_>) {
        let watchdog = self.watchdog.lock().unwrap().take();
        py.detach(|| drop(watchdog));
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close(_exception.py());
    }

    /// Block until the next stall, or return `None` once watching has stopped.
    fn _next(&self, py: Python<'_>) -> Option<Stall> {
        py.detach(|| self.stalls.lock().unwrap().recv().ok().map(Stall))
    }
}

/// What `Profiler.on_stall` found. `str` gives the whole report.
#[pyclass(frozen, str = "{0}", module = "cuda_event")]
pub struct Stall(profiler_types::Stall);

#[pymethods]
impl Stall {
    /// "LongScope" or "NoProgress" if the device is stuck, "StuckHost", "StuckHostOrDevice",
    /// "Silence", "Fault", or "Ended" for a stall that has come right.
    #[getter]
    fn cause(&self) -> String {
        format!("{:?}", self.0.cause()).chars().take_while(char::is_ascii_alphabetic).collect()
    }

    /// The `native_id` of the thread that may be stuck, if the host may be to blame.
    #[getter]
    fn thread_id(&self) -> Option<u32> {
        self.0.thread_number()
    }

    /// The track's name. A fault or a silence may have none.
    #[getter]
    fn track(&self) -> Option<&str> {
        self.0.track()
    }

    /// The innermost scope that is stuck, or that was running at a fault, if any.
    #[getter]
    fn scope(&self) -> Option<Running> {
        self.0.scope().cloned().map(Running)
    }

    /// The names of the scopes that were queued there and had not started.
    #[getter]
    fn waiting(&self) -> Vec<&str> {
        self.0.waiting().collect()
    }

    /// The device's fault, if that is the cause.
    #[getter]
    fn error(&self) -> Option<PyErr> {
        let StallCause::Fault(error) = self.0.cause() else { return None };
        Some(Exception::from(error.clone()).into())
    }
}
