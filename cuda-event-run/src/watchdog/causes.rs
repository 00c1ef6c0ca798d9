//! Decides which operations may be to blame for a stall or a fault. Streams are indices here.

use super::threads::{Activity, Target, Waiter};
use crate::queues::faults::Fault;
use crate::queues::{Operation, Snapshot, Work, events, streams};
use crate::state::Doubt;
use std::sync::Arc;

/// Operations, as a stream and an index in it, and why there may be several.
#[derive(Default)]
pub struct Causes {
    pub operations: Vec<(usize, usize)>,
    pub doubts: Vec<Doubt>,
}

impl Causes {
    fn new(operations: Vec<(usize, usize)>, in_one_stream: Doubt) -> Self {
        let by_stream = || operations.chunk_by(|one, next| one.0 == next.0);
        let doubts = [
            (by_stream().count() > 1).then_some(Doubt::SeveralStreams),
            by_stream().any(|same| same.len() > 1).then_some(in_one_stream),
        ];
        Self { doubts: doubts.into_iter().flatten().collect(), operations }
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

/// Returns how many operations the device may be getting through in this stream, unseen.
pub fn unseen_steps(stream: &Snapshot) -> usize {
    let may_ask = !stream.queue.context.questions.is_paused();
    if may_ask { stream.front_length() } else { stream.contents.operations.len() }
}

/// `behind` is what [`streams_behind`] gave.
pub fn of_stall(behind: &[usize], streams: &[Snapshot]) -> Causes {
    let is_root = |index: &usize| awaited_by(&streams[*index], streams).is_empty();
    let mut roots: Vec<usize> = behind.iter().copied().filter(is_root).collect();
    keep_if_any(&mut roots, |root| streams[*root].is_known_to_be_busy());
    // Work can also stand behind another stream's, for multiprocessors or a hardware queue.
    let is_held_up_by = |held: &Snapshot, other: &Snapshot| {
        let since_last_progress = held.contents.finished_order + 1..held.front().order;
        since_last_progress.contains(&other.front().order)
            && std::ptr::eq(held.queue.context, other.queue.context)
            && other.is_known_to_be_busy()
            && !waits_for_the_host(held.front())
    };
    let holders = those(streams, |it| roots.iter().any(|root| is_held_up_by(&streams[*root], it)));
    roots.extend(holders.into_iter().filter(is_root));
    roots.sort();
    roots.dedup();
    let mut operations = in_streams(roots, |stream| unseen_steps(&streams[stream]));
    keep_if_any(&mut operations, |at| match &operation(streams, *at).work {
        // These take no time once their turn has come.
        Work::Record | Work::Wait(Some(_)) => false,
        _ => true,
    });
    Causes::new(operations, Doubt::SharedEvent)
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
    let mut operations = in_streams(running, |stream| started_at_most(&streams[stream]));
    operations.retain(could_be_it);
    if operations.is_empty() {
        operations = in_streams(0..streams.len(), |it| streams[it].contents.operations.len());
        operations.retain(could_be_it);
        return Causes { operations, doubts: vec![Doubt::NobodyLooked] };
    }
    let is_shared = operations.iter().any(|(stream, _)| streams[*stream].front_length() > 1);
    Causes::new(operations, if is_shared { Doubt::SharedEvent } else { Doubt::EarlyStart })
}

/// Returns how many of the stream's operations may have started.
fn started_at_most(stream: &Snapshot) -> usize {
    let starts_early = |it: &&Operation| matches!(it.work, Work::Kernel(it) if it.may_start_early);
    let later = stream.contents.operations.range(stream.front_length()..);
    stream.front_length() + later.take_while(starts_early).count()
}

fn operation(streams: &[Snapshot], (stream, index): (usize, usize)) -> &Operation {
    &streams[stream].contents.operations[index]
}

/// Returns the first `count` operations of each stream.
fn in_streams(
    streams: impl IntoIterator<Item = usize>,
    count: impl Fn(usize) -> usize,
) -> Vec<(usize, usize)> {
    streams.into_iter().flat_map(|it| (0..count(it)).map(move |index| (it, index))).collect()
}

/// Keeps the items that are `wanted`, unless none is.
fn keep_if_any<T>(items: &mut Vec<T>, wanted: impl Fn(&T) -> bool) {
    if items.iter().any(&wanted) {
        items.retain(wanted);
    }
}
