//! Whether a stream's waits got what they waited for.
//!
//! A gate's limit, or a counter's end, lets a stream run on regardless. That wait is then *broken*.
//! Whoever breaks it first gives its [`Verdict`], and only then frees the stream. So once the device
//! has passed a later point, the verdict of each broken wait ahead of that point can be read.
//!
//! Any number of waits have one verdict too, since two verdicts can be *joined*. The joint one is
//! broken as soon as either part is, and *ends* once both have. A part tells its joints when it breaks
//! or ends. So reading a verdict is one load, and each joint costs a fixed amount of work in all.
//!
//! A part and its joints hold each other until they end, which every wait does by its limit. Ending
//! cuts those links in a loop, so no drop recurses down a long chain.

use crate::error::{Error, Result};
use crate::os::lock::unpoisoned;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

type Reaction = Box<dyn FnOnce(&Error) + Send>;

/// How one wait ended, or a set of them, once that is known.
#[derive(Default)]
pub(crate) struct Verdict {
    /// Both of these are set under the lock, and the error is set first.
    error: OnceLock<Error>,
    has_ended: AtomicBool,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    /// A single wait has none.
    parts: Option<[Arc<Verdict>; 2]>,
    one_part_has_ended: bool,
    joints: Vec<Arc<Verdict>>,
    reactions: Vec<Reaction>,
}

impl Verdict {
    /// Says that the wait got what it waited for. Returns false if there was a verdict already.
    pub fn fulfil(&self) -> bool {
        self.give(None)
    }

    /// Says that the wait is broken, and runs the reactions. Returns false if there was a verdict
    /// already.
    pub fn fail(&self, cause: &Error) -> bool {
        // A break stops at a joint that is broken already, so the earlier one must have finished.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = unpoisoned(ONE_AT_A_TIME.lock());
        self.give(Some(&cause.for_later_work()))
    }

    /// Returns the error, if a wait is broken.
    #[inline]
    pub fn error(&self) -> Option<&Error> {
        self.error.get()
    }

    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    fn lock(&self) -> MutexGuard<'_, Links> {
        unpoisoned(self.links.lock())
    }

    fn give(&self, error: Option<&Error>) -> bool {
        let mut links = self.lock();
        if self.has_ended() {
            return false;
        }
        let mut to_break = error.map_or(Vec::new(), |error| self.set_error(&mut links, error));
        let mut to_end = self.end(links);
        while let (Some(joint), Some(error)) = (to_break.pop(), error) {
            to_break.extend(joint.set_error(&mut joint.lock(), error));
        }
        while let Some(joint) = to_end.pop() {
            to_end.extend(joint.end_a_part());
        }
        true
    }

    /// Returns the joints that must be told in turn.
    fn set_error(&self, links: &mut Links, error: &Error) -> Vec<Arc<Self>> {
        if self.error.set(error.clone()).is_err() {
            return Vec::new();
        }
        links.reactions.drain(..).for_each(|reaction| reaction(error));
        links.joints.clone()
    }

    /// Returns the joints that must be told in turn.
    fn end_a_part(&self) -> Vec<Arc<Self>> {
        let mut links = self.lock();
        let is_last = std::mem::replace(&mut links.one_part_has_ended, true);
        if is_last { self.end(links) } else { Vec::new() }
    }

    fn end(&self, mut links: MutexGuard<'_, Links>) -> Vec<Arc<Self>> {
        self.has_ended.store(true, Ordering::Release);
        std::mem::take(&mut *links).joints
    }

    fn join(parts: [&Arc<Self>; 2]) -> Arc<Self> {
        let links = Links { parts: Some(parts.map(Arc::clone)), ..Links::default() };
        let joint = Arc::new(Self { links: Mutex::new(links), ..Self::default() });
        // Nothing follows the joint yet, so there is nobody else to tell.
        for part in parts {
            let mut links = part.lock();
            if let Some(error) = part.error() {
                joint.set_error(&mut joint.lock(), error);
            }
            if part.has_ended() {
                joint.end_a_part();
            } else {
                links.joints.push(joint.clone());
            }
        }
        joint
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verdict").field(&self.has_ended()).field(&self.error()).finish()
    }
}

/// The waits ahead of one point in a stream that were broken, or could still break, when it was
/// queued. Nearly always there are none.
#[derive(Clone, Debug, Default)]
pub(crate) struct WaitsAhead(Option<Arc<Verdict>>);

impl WaitsAhead {
    pub fn one(wait: &Arc<Verdict>) -> Self {
        Self(Some(wait.clone()))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether any of them is broken, or could still break.
    pub fn matter(&self) -> bool {
        self.0.as_ref().is_some_and(|all| !all.has_ended() || all.error().is_some())
    }

    /// Fails if one of them is broken.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.0.as_ref().and_then(|all| all.error()).map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Turns the driver's answer into ours: work that has finished behind a broken wait has failed.
    #[inline]
    pub fn confirm(&self, has_finished: bool) -> Result<bool> {
        if has_finished { self.check().map(|()| true) } else { Ok(false) }
    }

    pub fn add(&mut self, others: &Self) {
        let Some(theirs) = others.0.as_ref().filter(|_| others.matter()) else { return };
        self.0 = Some(match self.0.as_ref().filter(|_| self.matter()) {
            Some(ours) if !Arc::ptr_eq(ours, theirs) => Verdict::join([ours, theirs]),
            _ => theirs.clone(),
        });
    }

    /// Keeps only the waits that have not ended. This alone takes time for each of them.
    pub fn forget_broken(&mut self) {
        // `seen` has addresses, which stay unique because nothing made from now on is visited.
        let (mut to_visit, mut seen) = (Vec::from_iter(self.0.take()), BTreeSet::new());
        while let Some(verdict) = to_visit.pop() {
            let parts = verdict.lock().parts.clone();
            if !verdict.has_ended() && seen.insert(Arc::as_ptr(&verdict)) {
                match parts {
                    Some(parts) => to_visit.extend(parts),
                    None => self.add(&Self(Some(verdict))),
                }
            }
        }
    }

    /// Runs `reaction` before a break frees the stream, or now if a wait is broken already. It may
    /// run on the gates' thread, so it must not block or call the driver.
    #[cfg(target_os = "linux")]
    pub fn if_broken(&self, reaction: impl FnOnce(&Error) + Send + 'static) {
        let Some(all) = &self.0 else { return };
        let mut links = all.lock();
        match all.error() {
            Some(error) => reaction(error),
            None if all.has_ended() => {}
            None => links.reactions.push(Box::new(reaction)),
        }
    }
}

#[cfg(test)]
mod tests;
