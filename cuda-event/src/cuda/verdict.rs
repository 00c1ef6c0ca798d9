//! Whether a stream's wait got what it waited for.
//!
//! A gate's limit, or a counter's end, lets a stream run on regardless. That wait is then *broken*.
//! Whoever breaks it first gives its [`Verdict`], and only then frees the stream. So once the device
//! has passed a later point, the verdict of each broken wait ahead of that point can be read.

use crate::error::{Error, Result};
use crate::os::lock::unpoisoned;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

type Reaction = Box<dyn FnOnce(&Error) + Send>;

/// How one wait ended, once that is known.
#[derive(Default)]
pub(crate) struct Verdict {
    outcome: OnceLock<Result<()>>,
    if_broken: Mutex<Vec<Reaction>>,
}

impl Verdict {
    /// Says that the wait got what it waited for. Returns false if there was a verdict already.
    pub fn fulfil(&self) -> bool {
        self.outcome.set(Ok(())).is_ok()
    }

    /// Says that the wait is broken, and runs the reactions. Returns false if there was a verdict
    /// already.
    pub fn fail(&self, cause: &Error) -> bool {
        let error = cause.for_later_work();
        let is_first = self.outcome.set(Err(error.clone())).is_ok();
        if is_first {
            let reactions = std::mem::take(&mut *unpoisoned(self.if_broken.lock()));
            reactions.into_iter().for_each(|reaction| reaction(&error));
        }
        is_first
    }

    pub fn is_fulfilled(&self) -> bool {
        matches!(self.outcome.get(), Some(Ok(())))
    }

    /// Returns the error, if the wait is broken.
    pub fn error(&self) -> Option<&Error> {
        self.outcome.get()?.as_ref().err()
    }

    /// Runs `reaction` before a break frees the stream, or now if the wait is broken already. It may
    /// run on the gates' thread, so it must not block or call the driver.
    #[cfg(target_os = "linux")]
    pub fn if_broken(&self, reaction: impl FnOnce(&Error) + Send + 'static) {
        let mut reactions = unpoisoned(self.if_broken.lock());
        match self.outcome.get() {
            None => reactions.push(Box::new(reaction)),
            Some(Err(error)) => reaction(error),
            Some(Ok(())) => {}
        }
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verdict").field(&self.outcome.get()).finish()
    }
}

/// The waits ahead of one point in a stream that were broken, or could still break, when it was
/// queued. Nearly always there are none.
#[derive(Clone, Debug, Default)]
pub(crate) struct WaitsAhead(pub Vec<Arc<Verdict>>);

impl WaitsAhead {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if one of them is broken.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.0.iter().find_map(|wait| wait.error()).map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Turns the driver's answer into ours: work that has finished behind a broken wait has failed.
    #[inline]
    pub fn confirm(&self, has_finished: bool) -> Result<bool> {
        if has_finished { self.check().map(|()| true) } else { Ok(false) }
    }
}
