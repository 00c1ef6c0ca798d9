//! Keeps something until every stream that used it has passed that use, at no cost before its drop.

use super::pacing::Source;
use super::reactor::drop_after;
use crate::error::Result;
use crate::os::fork;
use crate::os::lock::unpoisoned;
use std::fmt;
use std::sync::{Arc, Mutex};

/// The point after the last use in each stream that may not have passed it.
#[derive(Default)]
pub struct LastUses(Mutex<Vec<Arc<dyn Source>>>);

impl LastUses {
    /// Notes the point that `mark` makes in a stream, in place of that stream's earlier one.
    pub fn note(&self, mark: impl FnOnce() -> Result<Arc<dyn Source>>) -> Result<()> {
        let stream_of = |point: &dyn Source| point.position().map(|(it, _)| std::ptr::from_ref(it));
        // Under the lock, a point never replaces a later one.
        let mut points = unpoisoned(self.0.lock());
        let latest = mark()?;
        if let Some(earlier) = points.iter_mut().find(|it| stream_of(&***it) == stream_of(&*latest))
        {
            *earlier = latest;
        } else {
            // Only a new stream makes the list grow, so only then is the driver asked about the others.
            points.retain(|point| !has_passed(&**point));
            points.push(latest);
        }
        Ok(())
    }

    /// Keeps one result of `share` for each stream that has yet to pass its point.
    pub fn keep<V: Send + 'static>(self, share: impl Fn() -> V) {
        if !fork::in_child() {
            unpoisoned(self.0.into_inner()).into_iter().for_each(|it| keep_until(it, &share));
        }
    }
}

impl fmt::Debug for LastUses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LastUses").finish_non_exhaustive()
    }
}

/// Keeps the result of `share` until `point` has been passed, or for ever if that cannot be seen.
pub fn keep_until<V: Send + 'static>(point: Arc<dyn Source>, share: impl FnOnce() -> V) {
    if !has_passed(&*point) {
        let _ = drop_after(point, share());
    }
}

fn has_passed(point: &dyn Source) -> bool {
    point.query().unwrap_or_else(|error| error.ends_all_work())
}
