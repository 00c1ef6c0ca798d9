//! What the timer and the profiler both do with a pair of stamps.

use crate::backend::Stamp;
use crate::error::{Error, ErrorKind, Result};
use std::time::Duration;

/// Returns the time between two stamps, or `None` until both have finished.
pub(super) fn length(start: &Stamp, end: &Stamp) -> Result<Option<Duration>> {
    match end.seconds_after(start) {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map(Some).map_err(|_| {
            Error::new(ErrorKind::Swapped, "elapsed_since", "the end came before the start")
        }),
        Err(error) if error.kind() == ErrorKind::NotFinished => Ok(None),
        Err(error) => Err(error),
    }
}

/// Makes a type wait as its `end` field does.
macro_rules! completes_with_end {
    ($type:ty) => {
        impl $crate::wait::Sealed for $type {
            fn borrowed_source(&self) -> &dyn $crate::wait::Source {
                self.end.completion().borrowed_source()
            }

            fn shared_source(&self) -> ::std::sync::Arc<dyn $crate::wait::Source> {
                self.end.completion().shared_source()
            }
        }

        impl $crate::wait::Completion for $type {}
    };
}
pub(super) use completes_with_end;
