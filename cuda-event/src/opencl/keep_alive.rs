//! Keeps a value alive while a queue's commands use it.

use super::queue::Queue;
use crate::error::Error;
use crate::wait::{Sealed, drop_after};

impl Queue {
    /// Holds `value` until the commands so far have finished, and then drops it on the callback
    /// thread.
    ///
    /// If one of them fails, OpenCL cannot say when the others have stopped, so the value is leaked.
    ///
    /// # Errors
    ///
    /// As for [`marker`](Self::marker). The error then [has the value](Error::take_value).
    pub fn keep_alive(&self, value: impl Send + 'static) -> Result<(), Error> {
        match self.marker(&[]) {
            Ok(marker) => drop_after(marker.source(), value),
            Err(error) => Err(error.returning(Box::new(value))),
        }
    }
}
