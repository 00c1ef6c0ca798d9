//! Drops without the GIL.

use pyo3::prelude::*;
use std::ops::Deref;

/// A value whose drop may destroy events. That blocks while another thread is blocked in the driver,
/// perhaps behind work that only Python code can let go.
pub struct DroppedDetached<T: Send>(Option<T>);

impl<T: Send> From<T> for DroppedDetached<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> Deref for DroppedDetached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only the drop takes it")
    }
}

impl<T: Send> Drop for DroppedDetached<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        Python::attach(|py| py.detach(|| drop(value)));
    }
}
