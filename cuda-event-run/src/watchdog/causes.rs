//! Finds the streams that a waiting thread is held up by.

use super::threads::Target;
use crate::queues::{Queue, StreamId, Work, events, follower};
use std::sync::Arc;

/// Returns the queues with unfinished work that the target covers, and those that they wait for.
/// The one that waits for another comes first.
pub fn queues_behind(target: Target) -> Vec<Arc<Queue>> {
    let mut found = match target {
        Target::Stream(id @ StreamId::Legacy { context }) => {
            follower::busy_queues(|it| it.id == id || it.is_blocking && it.owner == context)
        }
        Target::Stream(id) => follower::busy_queues(|queue| queue.id == id),
        Target::Event(event) => {
            Vec::from_iter(events::record_of(event).filter(|it| it.is_pending()).map(|it| it.queue))
        }
        Target::Device => follower::busy_queues(|_| true),
    };
    let mut next = 0;
    while let Some(queue) = found.get(next).cloned() {
        let oldest = queue.read(|_, operations| operations.front().map(|it| it.work.clone()));
        let mut awaited = follower::busy_queues(|other| {
            queue.is_blocking && other.is_legacy() && other.takes_turns_with(&queue)
        });
        if let Some(Work::Wait(Some(record))) = oldest {
            awaited.extend(record.is_pending().then_some(record.queue));
        }
        awaited.retain(|it| !found.iter().any(|known| Arc::ptr_eq(known, it)));
        found.extend(awaited);
        next += 1;
    }
    found
}

/// Returns how many operations the device may be getting through in this queue, unseen. That is one,
/// unless they share a progress event, or we may not ask.
pub fn unseen_steps(queue: &Queue) -> usize {
    queue.read(|_, operations| {
        let first_marked = operations.iter().position(|operation| operation.event.is_some());
        let visible = first_marked.filter(|_| !queue.context.questions.is_paused());
        visible.map_or(operations.len(), |index| index + 1)
    })
}
