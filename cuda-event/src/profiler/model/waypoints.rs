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

/// The latest waypoints of one stream.
#[derive(Default)]
pub struct Waypoints(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    /// The oldest comes first.
    recorded: VecDeque<Waypoint>,
    spare: Vec<Event>,
}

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
        let spare = unpoisoned(self.0.lock()).take_event(name.is_none());
        let event = match spare {
            Some(event) => event,
            None => Event::with_flags(&stream.context()?, EventFlags::DISABLE_TIMING)?,
        };
        // A record can block behind a hang, so nothing is locked.
        // SAFETY: the event is ours alone, and the stream is borrowed from its keeper.
        unsafe { driver!(cuEventRecord(event.as_raw(), stream.as_raw())) }?;
        unpoisoned(self.0.lock()).recorded.push_back(Waypoint { id: next_id(), name, event });
        Ok(())
    }

    /// Returns the name of the last one that the device has passed, if it follows the start of the
    /// scope with that id.
    pub fn last_passed_in(&self, scope: u64) -> Option<Arc<str>> {
        let lists = unpoisoned(self.0.lock());
        let mut in_scope = lists.recorded.iter().rev().take_while(|it| it.id > scope);
        in_scope.find(|it| it.is_passed())?.name.clone()
    }

    pub fn clear(&self) {
        let _dropped_unlocked = std::mem::take(&mut *unpoisoned(self.0.lock()));
    }
}

impl Lists {
    /// Events are made spare once for each stretch of waypoints, since that takes a query.
    fn take_event(&mut self, ends_a_stretch: bool) -> Option<Event> {
        if ends_a_stretch {
            let last_end = self.recorded.iter().rposition(|it| it.name.is_none());
            let passed = last_end.filter(|&index| self.recorded[index].is_passed());
            self.spare.extend(self.recorded.drain(..passed.unwrap_or(0)).map(|it| it.event));
        }
        if self.recorded.len() >= KEPT {
            return self.recorded.pop_front().map(|it| it.event);
        }
        self.spare.pop()
    }
}

impl Waypoint {
    fn is_passed(&self) -> bool {
        let ask = || Relaxed::enter().and_then(|_relaxed| self.event.is_complete());
        !self.event.context().was_reset() && ask().unwrap_or(false)
    }
}
