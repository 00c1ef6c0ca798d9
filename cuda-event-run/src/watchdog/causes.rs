//! Decides which operations may be to blame for a stall or a fault. Streams are indices here.

use super::threads::{Activity, Target, Waiter};
use crate::queues::faults::Fault;
use crate::queues::{Operation, Snapshot, Work, events, streams};
use crate::state::Doubt;
use std::sync::Arc;

/// A stall that we cannot watch is taken to be certain after this many limits.
const MAX_UNWATCHED_STEPS: usize = 10;

/// Operations, as a stream and an index in it, and why there may be several.
pub struct Causes {
    pub operations: Vec<(usize, usize)>,
    pub doubts: Vec<Doubt>,
}

impl Causes {
    fn new(operations: Vec<(usize, usize)>, streams: &[Snapshot]) -> Self {
        let mut doubts = Vec::new();
        let mut note = |doubt| doubts.extend((!doubts.contains(&doubt)).then_some(doubt));
        for (place, same) in operations.chunk_by(|one, next| one.0 == next.0).enumerate() {
            if place > 0 {
                note(Doubt::SeveralStreams);
            }
            let stream = &streams[same[0].0];
            let (sharing, ahead) = (stream.front_length(), stream.ahead_of_first_event());
            for (_, index) in &same[1..] {
                note(if *index < sharing {
                    Doubt::SharedEvent
                } else if is_unwatched(stream) {
                    Doubt::NobodyLooked
                } else if ahead.binary_search(index).is_ok() {
                    Doubt::SeveralThreads
                } else {
                    Doubt::EarlyStart
                });
            }
        }
        Self { operations, doubts }
    }
}

fn those(streams: &[Snapshot], wanted: impl Fn(&Snapshot) -> bool) -> Vec<usize> {
    (0..streams.len()).filter(|index| wanted(&streams[*index])).collect()
}

pub fn awaited_by(stream: &Snapshot, streams: &[Snapshot]) -> Vec<usize> {
    those(streams, |other| stream.waits_for(other))
}

/// Returns the streams that the thread waits for, directly or through others.
pub fn streams_behind(waiter: &Waiter, streams: &[Snapshot]) -> Vec<usize> {
    let whole_device = || those(streams, |it| it.front().look <= waiter.first_look);
    let mut found = match waiter.target {
        Target::Stream(id) => {
            let waited = streams::find(id);
            let takes_turns = |it: &Snapshot| {
                waited.as_ref().is_some_and(|waited| waited.takes_turns_with(&it.queue))
            };
            those(streams, |it| it.queue.id == id || takes_turns(it))
        }
        Target::Event(event) if events::is_shared(event) => Vec::new(),
        Target::Event(event) => match events::record_of(event).filter(|it| it.is_pending()) {
            Some(record) => those(streams, |it| Arc::ptr_eq(&it.queue, &record.queue)),
            None => whole_device(),
        },
        Target::Record(id) => those(streams, |it| it.queue.id == id),
        Target::Context(context) => {
            whole_device().into_iter().filter(|it| streams[*it].queue.is_in(context)).collect()
        }
        Target::Device => whole_device(),
    };
    // A launch can wait for the whole device, to load its kernel.
    if found.is_empty() && waiter.activity == Activity::Launching {
        found = whole_device();
    }
    let mut next = 0;
    while let Some(&stream) = found.get(next) {
        let mut awaited = awaited_by(&streams[stream], streams);
        awaited.retain(|it| !found.contains(it));
        found.extend(awaited);
        next += 1;
    }
    found
}

/// We ask nothing during a call that may end the stream's context.
fn is_unwatched(stream: &Snapshot) -> bool {
    stream.queue.context.questions.is_paused()
}

/// Returns how many operations the device may be getting through in this stream, unseen.
pub fn unseen_steps(stream: &Snapshot) -> usize {
    let unwatched = stream.contents.operations.len().min(MAX_UNWATCHED_STEPS);
    if is_unwatched(stream) { unwatched } else { stream.front_length() }
}

/// `behind` is what [`streams_behind`] gave, for a wait that `first_look` first saw.
pub fn of_stall(first_look: u64, behind: &[usize], streams: &[Snapshot]) -> Causes {
    let is_root = |index: &usize| awaited_by(&streams[*index], streams).is_empty();
    let mut roots: Vec<usize> = behind.iter().copied().filter(is_root).collect();
    keep_if_any(&mut roots, |root| streams[*root].is_known_to_be_busy());
    let is_holder = |it: &Snapshot| {
        it.front().look <= first_look && roots.iter().any(|root| may_hold_up(it, &streams[*root]))
    };
    roots.extend(those(streams, is_holder).into_iter().filter(is_root));
    roots.sort();
    roots.dedup();
    let stands_at =
        |it: &Snapshot| if is_unwatched(it) { all_of(it) } else { it.ahead_of_first_event() };
    let mut operations = in_streams(streams, roots, stands_at);
    keep_if_any(&mut operations, |at| match &operation(streams, *at).work {
        // These take no time once their turn has come.
        Work::Record => false,
        Work::Wait(Some(record)) => record.is_pending(),
        _ => true,
    });
    Causes::new(operations, streams)
}

/// Work can stand behind another stream's, for multiprocessors or a hardware queue. It does not if
/// its stream has run beside that work, or if it had its chance before that work was queued.
fn may_hold_up(holder: &Snapshot, held: &Snapshot) -> bool {
    std::ptr::eq(held.queue.context, holder.queue.context)
        && holder.is_known_to_be_busy()
        && !waits_for_the_host(held.front())
        && held.contents.finished_at <= holder.contents.moved_at
        && holder.front().look <= held.contents.moved_at
}

fn waits_for_the_host(operation: &Operation) -> bool {
    matches!(operation.work, Work::Wait(None) | Work::HostFunction | Work::Other(_))
}

/// `dumped` has the names of the kernels that were running, if a dump has told us.
pub fn of_fault(fault: &Fault, dumped: &[Vec<u8>]) -> Causes {
    let streams = &fault.streams[..];
    let could_be_it = |at: &(usize, usize)| match &operation(streams, *at).work {
        Work::Record | Work::Wait(_) | Work::HostFunction => false,
        Work::Graph(_) => true,
        Work::Kernel(kernel) => {
            dumped.is_empty() || kernel.name.is_none_or(|name| dumped.iter().any(|it| it == name))
        }
        Work::Copy | Work::Fill | Work::Other(_) => dumped.is_empty(),
    };
    let running = those(streams, |it| fault.was_seen_in_time && awaited_by(it, streams).is_empty());
    let mut operations = in_streams(streams, running, may_have_started);
    operations.retain(could_be_it);
    if operations.is_empty() {
        operations = in_streams(streams, 0..streams.len(), all_of);
        operations.retain(could_be_it);
        return Causes { operations, doubts: vec![Doubt::NobodyLooked] };
    }
    Causes::new(operations, streams)
}

fn may_have_started(stream: &Snapshot) -> Vec<usize> {
    let (operations, mut indices) = (&stream.contents.operations, stream.ahead_of_first_event());
    let starts_early =
        |index: &usize| matches!(operations[*index].work, Work::Kernel(it) if it.may_start_early);
    let next = indices.last().map_or(0, |last| last + 1);
    indices.extend((next..operations.len()).take_while(starts_early));
    indices
}

fn all_of(stream: &Snapshot) -> Vec<usize> {
    (0..stream.contents.operations.len()).collect()
}

fn operation(streams: &[Snapshot], (stream, index): (usize, usize)) -> &Operation {
    &streams[stream].contents.operations[index]
}

/// Returns the operations that `pick` gives for each of the chosen streams.
fn in_streams(
    streams: &[Snapshot],
    chosen: impl IntoIterator<Item = usize>,
    pick: impl Fn(&Snapshot) -> Vec<usize>,
) -> Vec<(usize, usize)> {
    let picked = |stream: usize| pick(&streams[stream]).into_iter().map(move |it| (stream, it));
    chosen.into_iter().flat_map(picked).collect()
}

/// Keeps the items that are `wanted`, unless none is.
fn keep_if_any<T>(items: &mut Vec<T>, wanted: impl Fn(&T) -> bool) {
    if items.iter().any(&wanted) {
        items.retain(wanted);
    }
}
