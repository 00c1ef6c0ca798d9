//! Reads a copy of a queue: which operations the device may stand at, and what they wait for.

use super::queue::{Contents, Operation, Queue, Work};
use crate::python::Stack;
use std::sync::Arc;

pub struct Snapshot {
    pub queue: Arc<Queue>,
    /// It has at least one operation.
    pub contents: Contents,
}

impl Snapshot {
    /// Leaves out the queues that are empty, and puts the one whose front was queued first first.
    pub fn of_all(queues: impl IntoIterator<Item = Arc<Queue>>) -> Vec<Self> {
        let copy = |queue: Arc<Queue>| Self { contents: queue.contents(), queue };
        let mut all: Vec<Self> = queues.into_iter().map(copy).collect();
        all.retain(|it| !it.contents.operations.is_empty());
        all.sort_by_key(|it| it.front().order);
        all
    }

    pub fn front(&self) -> &Operation {
        &self.contents.operations[0]
    }

    /// Whether some operation is known to be unfinished. One with no event after it may have
    /// finished long ago.
    pub fn is_known_to_be_busy(&self) -> bool {
        self.contents.operations.iter().any(|operation| operation.event.is_some())
    }

    /// Returns how many operations the device may stand at. That is one, unless they share a
    /// progress event.
    pub fn front_length(&self) -> usize {
        let operations = &self.contents.operations;
        let first_marked = operations.iter().position(|operation| operation.event.is_some());
        first_marked.map_or(operations.len(), |index| index + 1)
    }

    /// Returns the indices of those operations, and of any that other threads may have put ahead of
    /// their event.
    pub fn ahead_of_first_event(&self) -> Vec<usize> {
        let (operations, length) = (&self.contents.operations, self.front_length());
        let marked_at = operations[length - 1].marked_at;
        (0..operations.len())
            .filter(|it| *it < length || operations[*it].order <= marked_at)
            .collect()
    }

    /// Whether this stream's front cannot start before the other's has finished.
    pub fn waits_for(&self, other: &Self) -> bool {
        let is_awaited = matches!(&self.front().work, Work::Wait(Some(record))
            if Arc::ptr_eq(&record.queue, &other.queue) && record.number >= other.contents.finished);
        let others_front = &other.contents.operations[other.front_length() - 1];
        let is_its_turn =
            self.queue.takes_turns_with(&other.queue) && others_front.order < self.front().order;
        (is_awaited || is_its_turn) && other.is_known_to_be_busy()
    }

    /// Returns the frames of the last operation before this index that had any.
    pub fn stack_before(&self, index: usize) -> &Stack {
        let earlier = self.contents.operations.range(..index).map(|it| &it.origin.stack);
        earlier.rev().find(|stack| !stack.is_empty()).unwrap_or(&self.contents.finished_stack)
    }
}
