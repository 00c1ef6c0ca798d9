//! Turns the queues and the threads' notes into a [`State`](crate::state::State)'s parts.

use super::causes::{Causes, awaited_by};
use super::threads::{Activity, Target, Waiter};
use crate::driver::Handle;
use crate::naming::short_kernel_name;
use crate::python::{Stack, ThreadReader};
use crate::queues::kernels::Kernel;
use crate::queues::{self, Snapshot, Work, events};
use crate::state::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::time::Duration;

const MAX_LISTED_SUSPECTS: usize = 8;

pub fn streams(streams: &[Snapshot]) -> Vec<Stream> {
    let describe = |stream: &Snapshot| Stream {
        name: stream.queue.id.to_string(),
        device: stream.queue.context.device,
        front: operation(stream, 0),
        length: stream
            .contents
            .operations
            .iter()
            .filter(|it| !matches!(it.work, Work::Record))
            .count(),
        finished_communications: stream.contents.finished_communications,
        waits_for: awaited_by(stream, streams),
    };
    streams.iter().map(describe).collect()
}

pub fn suspects(streams: &[Snapshot], Causes { mut operations, doubts }: Causes) -> Suspects {
    let mut seen = FxHashSet::default();
    operations.retain(|&(stream, index)| {
        let queues::Operation { work, origin, .. } = &streams[stream].contents.operations[index];
        let handle = match work {
            Work::Kernel(Kernel { handle, .. }) | Work::Graph(handle) => Ok(*handle),
            _ => Err(name_of(work).1),
        };
        seen.insert((stream, handle, origin.thread, &origin.stack))
    });
    let describe = |&(stream, index): &(usize, usize)| Suspect {
        stream,
        operation: operation(&streams[stream], index),
    };
    let listed: Vec<_> = operations.iter().take(MAX_LISTED_SUSPECTS).map(describe).collect();
    Suspects { unlisted: operations.len() - listed.len(), listed, doubts }
}

/// Adds the launch before each stream's suspects, for a fault that can show one kernel late.
pub fn add_finished_launches(suspects: &mut Suspects, streams: &[Snapshot]) {
    let suspected = BTreeSet::from_iter(suspects.listed.iter().map(|it| it.stream));
    for stream in suspected {
        let Some(launch) = &streams[stream].contents.finished_launch else { continue };
        let (kind, name) = name_of(&launch.work);
        let operation = Operation { kind, name, origin: origin(&launch.origin) };
        let suspect = Suspect { stream, operation };
        if suspects.listed.contains(&suspect) {
            continue;
        }
        if suspects.listed.len() < MAX_LISTED_SUSPECTS {
            suspects.listed.push(suspect);
        } else {
            suspects.unlisted += 1;
        }
        if !suspects.doubts.contains(&Doubt::LateFault) {
            suspects.doubts.push(Doubt::LateFault);
        }
    }
}

fn operation(stream: &Snapshot, index: usize) -> Operation {
    let queues::Operation { work, origin: from, .. } = &stream.contents.operations[index];
    let (kind, name) = name_of(work);
    let earlier = from.stack.is_empty().then(|| stream.stack_before(index).clone());
    Operation {
        kind,
        name,
        origin: Origin { earlier_stack: earlier.unwrap_or_default(), ..origin(from) },
    }
}

pub fn origin(origin: &queues::Origin) -> Origin {
    let (thread, stack) = (thread_name(origin.thread), origin.stack.clone());
    Origin { thread, stack, earlier_stack: Stack::default() }
}

pub fn name_of(work: &Work) -> (Kind, String) {
    match work {
        Work::Kernel(Kernel { name: Some(name), is_communication, .. }) => {
            let kind = if *is_communication { Kind::Communication } else { Kind::Kernel };
            (kind, short_kernel_name(&String::from_utf8_lossy(name)))
        }
        Work::Kernel(Kernel { handle: Handle(it), .. }) => {
            (Kind::Unnamed, format!("kernel {it:#x}"))
        }
        Work::Graph(Handle(handle)) => (Kind::Graph, format!("graph {handle:#x}")),
        Work::Copy => (Kind::Other, "a copy".into()),
        Work::Fill => (Kind::Other, "a fill".into()),
        Work::HostFunction => (Kind::Other, "a host function".into()),
        Work::Wait(Some(record)) => (Kind::Wait, format!("a wait for {}", record.queue.id)),
        Work::Wait(None) => (Kind::Wait, "a wait for an event whose record we did not see".into()),
        Work::Record => (Kind::Other, "an event's record".into()),
        Work::Other(call) if work.waits_for_value() => (Kind::Wait, plain_name(call).into()),
        Work::Other(call) => (Kind::Other, plain_name(call).into()),
    }
}

/// Gives the waiters in their order, and then the other Python threads.
pub fn threads<'a>(waiters: impl Iterator<Item = &'a Waiter>, now: Duration) -> Vec<Thread> {
    let python = ThreadReader::default().threads().into_iter();
    let mut stacks: FxHashMap<u32, Stack> =
        python.map(|(id, it)| (id.unsigned_abs(), it)).collect();
    let mut seen = FxHashSet::default();
    let waiting = waiters.filter(|it| seen.insert(it.thread)).map(|waiter| Thread {
        name: thread_name(waiter.thread),
        stack: stacks.remove(&waiter.thread).unwrap_or_default(),
        wait: Some(wait(waiter, now)),
    });
    let mut threads: Vec<Thread> = waiting.collect();
    let mut others = Vec::from_iter(stacks.into_iter().filter(|(_, stack)| !stack.is_empty()));
    others.sort_by_key(|(id, _)| (*id != std::process::id(), *id));
    threads.extend(others.into_iter().map(|(id, stack)| Thread {
        name: thread_name(id),
        stack,
        wait: None,
    }));
    threads
}

fn wait(waiter: &Waiter, now: Duration) -> Wait {
    let target = match waiter.target {
        Target::Stream(stream) => stream.to_string(),
        Target::Record(stream) => format!("an event recorded on {stream}"),
        Target::Context(_) | Target::Device => "the whole device".into(),
        Target::Event(event) if events::is_shared(event) => {
            "an event that is shared with another process".into()
        }
        Target::Event(event) => match events::record_of(event) {
            Some(record) => format!("an event recorded on {}", record.queue.id),
            None => "an event whose record we did not see".into(),
        },
    };
    Wait {
        call: plain_name(waiter.call).into(),
        is_polling: waiter.activity == Activity::Polling,
        target,
        seconds: (now - waiter.first_seen).as_secs_f64(),
    }
}

fn thread_name(id: u32) -> ThreadName {
    let name = std::fs::read(format!("/proc/self/task/{id}/comm")).ok();
    ThreadName { id, name: name.map(|name| String::from_utf8_lossy(&name).trim_end().into()) }
}

/// Leaves out the suffixes that only the headers use, such as `_v2_ptsz`.
pub fn plain_name(call: &str) -> &str {
    call.split('_').next().unwrap_or(call)
}
