//! Gathers where the streams stood when a context died.
//!
//! Once the driver has learned of a fault, every question fails, even about an event that had
//! finished. Before that there is a window in which the faulty operation is the oldest unfinished one
//! of its stream. So the queues show the fault's place if the follower looked during that window.

use super::context::Context;
use super::follower;
use super::queue::{FAULTED, Queue};
use super::snapshot::Snapshot;
use crate::driver::Relaxed;
use crate::sync::lock;
use cuda_event::sys::CUresult;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// The shortest window that we have measured is 1.9 ms, for an illegal address on an H100.
const WINDOW: Duration = Duration::from_micros(1500);

static HAS_HAD_FAULT: AtomicBool = AtomicBool::new(false);

pub struct Fault {
    pub code: CUresult,
    pub streams: Vec<Snapshot>,
    /// Whether the streams' fronts were seen after the fault.
    pub was_seen_in_time: bool,
}

/// A fault that one of the program's calls has returned, and that thread's context if we know it.
pub type Returned = (CUresult, Option<&'static Context>);

/// Whether a fault here is one that [`dismiss`] has been called for. A fault can spread to other
/// contexts, and can go on failing calls after a reset.
pub fn is_old(context: Option<&Context>) -> bool {
    HAS_HAD_FAULT.load(SeqCst)
        && (context.is_none() || Context::all().iter().any(|it| it.has_faulted.load(SeqCst)))
}

/// Returns a new fault, if a question of ours or a call of the program's has met one.
pub fn gather(returned: Option<Returned>) -> Option<Fault> {
    let first = lock(&FAULTED).first().map(|(code, queue)| (*code, Some(queue.context)));
    let (code, context) = first.or(returned)?;
    if is_old(context) {
        dismiss(returned);
        return None;
    }
    let last_look = follower::last_look_within(WINDOW);
    let relaxed = Relaxed::new();
    let was_answered = relaxed.is_some() && follower::advance_all();
    // A stream with no progress event cannot be asked about.
    let mut dead: Vec<_> = lock(&FAULTED).iter().map(|(_, queue)| queue.context).collect();
    // The call may have been about another context than its thread's current one.
    dead.extend(context.filter(|it| !(was_answered && is_following_work_in(it))));
    let is_dead = |queue: &Queue| dead.iter().any(|it| std::ptr::eq(*it, queue.context));
    follower::busy_queues(is_dead).iter().for_each(|queue| queue.fail(code));
    let faulted: Vec<_> = lock(&FAULTED).iter().map(|(_, queue)| queue.clone()).collect();
    let streams = Snapshot::of_all([faulted.clone(), follower::take_unfollowed(is_dead)].concat());
    let was_followed = |it: &&Snapshot| faulted.iter().any(|queue| Arc::ptr_eq(queue, &it.queue));
    // Another GPU's window may be shorter, so we also want to have seen some stream stand still.
    let stood_still =
        |look| streams.iter().filter(was_followed).any(|it| it.contents.moved_at <= look);
    Some(Fault { code, was_seen_in_time: last_look.is_some_and(stood_still), streams })
}

/// A context's first question after its fault would have ended that.
fn is_following_work_in(context: &Context) -> bool {
    let queues = follower::busy_queues(|queue| std::ptr::eq(queue.context, context));
    queues.iter().any(|queue| queue.last_marked().is_some())
}

/// Call this once the fault has been reported.
pub fn dismiss(returned: Option<Returned>) {
    let faulted = std::mem::take(&mut *lock(&FAULTED));
    let current = returned.and_then(|(_, context)| context);
    let guessed = current.filter(|it| faulted.is_empty() && !is_following_work_in(it));
    for context in faulted.iter().map(|(_, queue)| queue.context).chain(guessed) {
        context.has_faulted.store(true, SeqCst);
    }
    HAS_HAD_FAULT.store(true, SeqCst);
}
