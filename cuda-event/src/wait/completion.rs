//! The trait for anything that can be waited for, and what a back end supplies for it.

use super::blocking::Blocking;
use super::limit::Limit;
use super::pacing::Sealed;
use super::reactor::on_complete;
use crate::error::{Error, Result};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// GPU work that can be waited for: a marker, an event, a timing or an OpenCL event.
///
/// Each of those can also be `.await`ed, on any executor. [`Wait`](crate::Wait) adds a policy for one call,
/// lists, and deadlines for futures.
///
/// Every method fails if the work or its device did. The trait is sealed.
pub trait Completion: Sealed {
    /// Returns whether the work has finished. Does not wait.
    #[inline]
    fn is_complete(&self) -> Result<bool, Error> {
        self.query_once()
    }

    /// Blocks until the work has finished.
    fn wait(&self) -> Result<(), Error> {
        Blocking::new(None, Limit::default()).one(&self)
    }

    /// Blocks until the work has finished, for at most `timeout`.
    ///
    /// Zero asks once, and `Duration::MAX` waits for ever.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the work is still pending then.
    fn wait_timeout(&self, timeout: Duration) -> Result<(), Error> {
        Blocking::new(None, Limit::new(Instant::now().checked_add(timeout), None)).one(&self)
    }

    /// Blocks until the work has finished, or until `deadline`.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the work is still pending then.
    fn wait_deadline(&self, deadline: Instant) -> Result<(), Error> {
        Blocking::new(None, Limit::new(Some(deadline), None)).one(&self)
    }

    /// Runs `callback` exactly once, when the work has finished or failed.
    ///
    /// Callbacks share one thread of their own, and may call the driver. One that blocks delays
    /// only other callbacks, and one that panics harms nothing. If thousands are due and have not
    /// run, this call sleeps for up to a millisecond, so that they cannot pile up without bound.
    ///
    /// # Errors
    ///
    /// Fails, without running the callback, if a thread cannot start, after a `fork`, or once the
    /// process is exiting.
    fn on_complete(
        &self,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error>
    where
        Self: Sized,
    {
        on_complete(self.source(), None, callback)
    }
}

/// Makes a type a completion that waits as one of its parts does. Generics come first, in brackets.
macro_rules! delegate_completion {
    ($([$($generics:tt)*])? impl $type:ty, |$this:ident| $part:expr) => {
        impl<$($($generics)*)?> $crate::wait::Sealed for $type {
            #[inline]
            fn query_once(&self) -> Result<bool, $crate::error::Error> {
                let $this = self;
                (*$part).query_once()
            }

            fn source(&self) -> ::std::sync::Arc<dyn $crate::wait::Source> {
                let $this = self;
                (*$part).source()
            }
        }

        impl<$($($generics)*)?> $crate::wait::Completion for $type {}
    };
}
pub(crate) use delegate_completion;

delegate_completion!([T: Completion + ?Sized] impl &T, |pointer| &**pointer);
delegate_completion!([T: Completion + ?Sized] impl &mut T, |pointer| &**pointer);
delegate_completion!([T: Completion + ?Sized] impl Box<T>, |pointer| &**pointer);
delegate_completion!([T: Completion + ?Sized] impl Rc<T>, |pointer| &**pointer);
delegate_completion!([T: Completion + ?Sized] impl Arc<T>, |pointer| &**pointer);

/// Lets each of some completions be awaited. Generics come first, in brackets.
macro_rules! awaitable {
    ($($([$($generics:tt)*])? impl $type:ty),*) => {$(
        impl<$($($generics)*)?> ::std::future::IntoFuture for $type {
            type Output = Result<(), $crate::error::Error>;
            type IntoFuture = $crate::wait::WaitFuture<()>;

            fn into_future(self) -> Self::IntoFuture {
                $crate::wait::wait_all_async([self])
            }
        }
    )*};
}
pub(crate) use awaitable;
