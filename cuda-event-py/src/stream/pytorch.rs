//! Reads a `torch.cuda.Stream` straight from its fields.
//!
//! Its `__cuda_stream__` is written in Python, and a default stream of an unknown class is asked
//! several more questions. Each costs more than most of the driver's calls.

use crate::python_call::Function;
use pyo3::ffi::PyObject;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyType;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub struct PyTorchStream<'a, 'py>(&'a Bound<'py, PyAny>);

impl<'a, 'py> PyTorchStream<'a, 'py> {
    /// Returns `None` for a subclass too, since that may give another handle.
    pub fn of(object: &'a Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        static CLASS: OnceLock<Py<PyType>> = OnceLock::new();
        /// This is only compared, so its class need not stay alive.
        static LAST_OTHER: AtomicPtr<PyObject> = AtomicPtr::new(null_mut());
        static CHECK: Function = Function::new("cuda_event._streams", "is_pytorchs_own_class");
        let class = object.get_type();
        if CLASS.get().is_none() && LAST_OTHER.load(Relaxed) != class.as_ptr() {
            if CHECK.call(object.py(), (&class,))?.is_truthy()? {
                _ = CLASS.set(class.clone().unbind());
            } else {
                LAST_OTHER.store(class.as_ptr(), Relaxed);
            }
        }
        Ok(CLASS.get().is_some_and(|known| class.is(known)).then_some(Self(object)))
    }

    pub fn handle(&self) -> PyResult<usize> {
        self.0.getattr(intern!(self.0.py(), "cuda_stream"))?.extract()
    }

    /// Returns `None` for PyTorch's -1, which means the current device.
    pub fn device(&self) -> PyResult<Option<usize>> {
        let index: isize = self.0.getattr(intern!(self.0.py(), "device_index"))?.extract()?;
        Ok(index.try_into().ok())
    }
}
