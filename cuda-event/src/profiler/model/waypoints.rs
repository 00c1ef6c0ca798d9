//! Named places in a stream that are not timed, and so cost far less than scopes.
//!
//! Each is an untimed event. Nothing asks about them until a report needs to know how far the
//! device has got inside a scope.

use super::id::next_id;
use crate::cuda::driver::Relaxed;
use crate::cuda::{BorrowedStream, Event, EventFlags};
use crate::error::Result;
use crate::os::lock::unpoisoned;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// A stream takes about a thousand launches before the launching thread blocks.
const KEPT: usize = 1536;

/// The latest waypoints of one stream, oldest first.
#[derive(Default)]
pub struct Waypoints(Mutex<VecDeque<Waypoint>>);

struct Waypoint {
    /// It is ordered with the ids of scopes.
    id: u64,
    name: Option<Arc<str>>,
    event: Event,
}

impl Waypoints {
    pub fn add(&self, stream: BorrowedStream<'_>, name: Option<Arc<str>>) -> Result<()> {
        let _entered = stream.enter()?;
        if stream.capturing()? {
            return Ok(());
        }
        let oldest = {
            let mut list = unpoisoned(self.0.lock());
            if list.len() < KEPT { None } else { list.pop_front() }
        };
        let event = match oldest {
            Some(oldest) => oldest.event,
            None => Event::with_flags(&stream.context()?, EventFlags::DISABLE_TIMING)?,
        };
        // A record can block behind a hang, so the list is not locked.
        event.record(stream)?;
        unpoisoned(self.0.lock()).push_back(Waypoint { id: next_id(), name, event });
        Ok(())
    }

    /// Returns the name of the last one that the device has passed, if it follows the start of the
    /// scope with that id.
    pub fn last_passed_in(&self, scope: u64) -> Option<Arc<str>> {
        let _relaxed = Relaxed::enter().ok()?;
        let list = unpoisoned(self.0.lock());
        for Waypoint { name, event, .. } in list.iter().rev().take_while(|it| it.id > scope) {
            if event.context().was_reset() {
                break;
            }
            if event.is_complete().ok()? {
                return name.clone();
            }
        }
        None
    }

    pub fn clear(&self) {
        let _dropped_unlocked = std::mem::take(&mut *unpoisoned(self.0.lock()));
    }
}
