//! Says whether a stream has room for a delay.
//!
//! A stream takes about a thousand launches, and a delay is one. A program that holds a stream may
//! count on them all, and would block before it could let go. So no delay is queued behind anything
//! that could be a hold. A kernel that spins on a flag looks like any other, so a stream also has
//! only a few unfinished delays. That limits how late any work can be, too.

use crate::driver::Relaxed;
use crate::queues::{Operation, Queue, Work, follower};
use std::sync::Arc;

/// What a delay is called in its queue, and so in a hang report.
pub const DELAY: &str = "a delay of find-races";
const MAX_UNFINISHED: usize = 16;

pub fn has_room(queue: &Arc<Queue>) -> bool {
    let busy = follower::busy_queues(|_| true);
    seems_to_have_room(queue, &busy) || {
        // The queues are as old as the follower's last look.
        let _relaxed = Relaxed::new();
        busy.iter().for_each(|it| it.advance(|event| it.context.has_finished(event)));
        seems_to_have_room(queue, &busy)
    }
}

fn seems_to_have_room(queue: &Queue, busy: &[Arc<Queue>]) -> bool {
    let waits_for_others = queue.is_blocking || count(queue, |it| matches!(it, Work::Wait(_))) > 0;
    let is_held = |queue: &Queue| count(queue, may_hold) > 0;
    count(queue, |it| matches!(it, Work::Other(DELAY))) < MAX_UNFINISHED
        && !is_held(queue)
        && !(waits_for_others && busy.iter().any(|other| is_held(other)))
}

fn count(queue: &Queue, is_wanted: fn(&Work) -> bool) -> usize {
    queue.read(|_, all| all.iter().filter(|Operation { work, .. }| is_wanted(work)).count())
}

fn may_hold(work: &Work) -> bool {
    matches!(work, Work::HostFunction | Work::Wait(None)) || work.waits_for_value()
}
