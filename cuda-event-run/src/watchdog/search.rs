//! Finds the waits that have passed the limit, and reports each hang once.

use super::wording;
use crate::notes::threads::{self, Waiter};
use crate::notes::{events, launches};
use crate::target::{StreamId, Target};
use cuda_event::hang::{Report, Watch};
use std::time::Duration;

/// More hangs than this at once say nothing new, and would flood the log.
const MAX_OPEN_HANGS: usize = 4;

/// A hang that has been reported, and has not ended.
struct Hang {
    waiter: Waiter,
    stream: Option<StreamId>,
}

pub struct Search {
    pub watch: Watch,
    open: Vec<Hang>,
}

#[derive(Default)]
pub struct Findings {
    pub ended: Vec<Report>,
    pub stalls: Vec<Report>,
}

impl Search {
    pub fn new(watch: Watch) -> Self {
        Self { watch, open: Vec::new() }
    }

    pub fn look(&mut self) -> Findings {
        let Self { watch, open } = self;
        launches::count_look();
        let now = watch.tick();
        let mut waiters = threads::in_calls(now);
        waiters.extend(events::pollers(now));
        waiters.sort_by_key(|waiter| waiter.sighting.at);
        let age = |waiter: &Waiter| now - waiter.sighting.at;

        let mut findings = Findings::default();
        open.retain(|Hang { waiter, .. }| {
            let goes_on = waiters.iter().any(|it| it.sighting == waiter.sighting);
            findings.ended.extend((!goes_on).then(|| wording::ended(watch, waiter, age(waiter))));
            goes_on
        });
        for &waiter in waiters.iter().filter(|it| it.is_active && age(it) >= watch.limit()) {
            let stream = stream_of(waiter.target);
            if open.len() == MAX_OPEN_HANGS || open.iter().any(|it| may_be_one(it.stream, stream)) {
                continue;
            }
            let is_other = |it: &&Waiter| it.sighting != waiter.sighting && it.is_active;
            let others = waiters.iter().filter(is_other).map(|it| (it, age(it)));
            let others = others.filter(|(_, age)| *age > Duration::ZERO);
            findings.stalls.push(wording::stall(watch, (&waiter, age(&waiter)), stream, others));
            open.push(Hang { waiter, stream });
        }
        findings
    }
}

/// Returns `None` if the wait may be for any stream.
fn stream_of(target: Target) -> Option<StreamId> {
    match target {
        Target::Stream(stream) => Some(stream),
        Target::Event(event) => events::note_of(event).stream,
        Target::Context(_) => None,
    }
}

fn may_be_one(first: Option<StreamId>, second: Option<StreamId>) -> bool {
    first.zip(second).is_none_or(|(first, second)| first == second)
}
