//! What a call does before it overtakes another thread's cheap wait.
//!
//! The driver fixes what a wait is for when the wait begins. Ours makes the driver's call only at
//! its end, by when that call could cover later work, meet a capture, or use a dead handle. So the
//! thread that is about to bring that about first does one of three things:
//!
//! - It *covers* the wait, by giving it a progress event to answer from. This delays nobody.
//! - It *hurries* the wait into the driver, where later work could only make it longer.
//! - It *outlasts* the wait, where the driver would hold it up too, or nothing else is safe.

use super::listed::{self, Subject, Wait};
use crate::driver::{self, Handle};
use crate::queues::{self, Queue};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Work(&'a Arc<Queue>),
    /// A stream starts to capture. It has no queue if we did not see it created.
    Capture(Option<&'a Arc<Queue>>),
    StreamEnds(&'a Arc<Queue>),
    Record(Handle),
    /// An event is destroyed or captured.
    EventEnds(Handle),
    /// A call such as a free, which comes after all earlier work.
    Drain,
    ContextEnds(Handle),
}

#[inline]
pub fn prepare(change: Change<'_>) {
    if listed::any_is_listed() {
        listed::all().iter().for_each(|wait| prepare_for(wait, change));
    }
}

fn prepare_for(wait: &Wait, change: Change<'_>) {
    use Change::*;
    let cover = |queue| {
        if let Some(place) = wait.is_polling().then(|| queues::cover(queue)).flatten() {
            wait.cover_with(place);
        }
    };
    // A newer driver may have recorded the event in a way that we do not know.
    let cover_event = |record: &queues::Place| {
        if !driver::is_newer_than_our_headers() {
            wait.cover_with(record.clone());
        }
    };
    match (&wait.subject, change) {
        (Subject::Stream(waited), Work(queue)) if waited.covers(queue) => {
            if Arc::ptr_eq(waited, queue) {
                cover(queue);
            }
            wait.hurry();
        }
        (Subject::Stream(waited), Capture(Some(queue))) if waited.covers(queue) => {
            if Arc::ptr_eq(waited, queue) {
                cover(queue);
            }
            wait.outlast();
        }
        (Subject::Stream(waited), StreamEnds(queue)) if Arc::ptr_eq(waited, queue) => {
            cover(queue);
            wait.outlast();
        }
        (Subject::Stream(waited), Capture(None)) if waited.is_legacy() => wait.outlast(),

        (Subject::Event(waited, record), Record(event)) if *waited == event => {
            cover_event(record);
            wait.hurry();
        }
        (Subject::Event(waited, record), EventEnds(event)) if *waited == event => {
            cover_event(record);
            wait.outlast();
        }

        (Subject::Context(waited), Work(queue)) if queue.is_in(*waited) => wait.hurry(),
        // A call on a whole context spoils a capture, and can crash beside one that is beginning.
        (Subject::Context(waited), Capture(queue)) if queue.is_none_or(|it| it.is_in(*waited)) => {
            wait.outlast()
        }
        (Subject::Context(waited), ContextEnds(context)) if *waited == context => wait.outlast(),

        (Subject::Turn(waited), Work(queue) | StreamEnds(queue))
            if Arc::ptr_eq(waited, queue) || waited.takes_turns_with(queue) =>
        {
            wait.outlast()
        }
        (Subject::Turn(waited), Capture(queue))
            if queue.is_none_or(|it| it.is_in(waited.context.handle)) =>
        {
            wait.outlast()
        }
        (Subject::Turn(waited), Drain)
            if driver::current_context().is_none_or(|it| waited.is_in(it)) =>
        {
            wait.outlast()
        }

        (
            Subject::Stream(waited)
            | Subject::Turn(waited)
            | Subject::Event(_, queues::Place { queue: waited, .. }),
            ContextEnds(context),
        ) if waited.is_in(context) => wait.await_return(),
        _ => {}
    }
}
