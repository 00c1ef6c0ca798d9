//! Calls that block until some work has ended.

use crate::entry::{SLEEP, SPIN};
use crate::state::Sim;
use crate::work::Point;
use crate::*;
use std::cell::Cell;

/// A context, and the work in it that a call waits for.
pub type Awaited = (Handle, Vec<Point>);

thread_local! {
    static AWAITED: Cell<Option<Awaited>> = const { Cell::new(None) };
}

impl Sim {
    /// While one thread is in a synchronous copy, others cannot queue work or create an event.
    pub fn wait_for_synchronous_copy(&self) -> Result {
        match &self.synchronous_copy {
            Some((context, end)) if end.get().is_none() && self.usable(*context).is_ok() => {
                Err(SLEEP)
            }
            _ => Ok(()),
        }
    }

    pub fn all_work_in(&self, context: Handle) -> Awaited {
        let streams = self.streams.values().filter(|stream| stream.context == context);
        (context, streams.filter_map(|stream| stream.last.clone()).collect())
    }

    /// Each try of a call runs this again, but only the first runs `begin`. So later work cannot
    /// prolong the wait, and the call's handles may be destroyed meanwhile.
    pub fn block(&mut self, begin: impl FnOnce(&mut Self) -> Result<Awaited>) -> Result {
        let awaited = AWAITED.try_with(Cell::take).ok().flatten();
        let (context, ends) = awaited.map_or_else(|| begin(self), Ok)?;
        self.usable(context)?;
        if ends.iter().all(|end| end.get().is_some()) {
            return Ok(());
        }
        // A thread that is ending has nowhere to keep this, and begins again.
        _ = AWAITED.try_with(|awaited| awaited.set(Some((context, ends))));
        Err(SPIN)
    }
}
