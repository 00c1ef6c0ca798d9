//! What a report says.

use super::causes::unseen_steps;
use super::threads::{Activity, Target, Waiter};
use crate::driver::Handle;
use crate::queues::kernels::Kernel;
use crate::queues::{Queue, Work, events};
use cuda_event::internal::{Report, Watch};
use std::sync::Arc;
use std::time::Duration;

/// A report lists the operations of this many streams.
const MAX_STREAMS: usize = 4;

pub fn stall<'a>(
    watch: &Watch,
    waiter: &Waiter,
    queues: &[Arc<Queue>],
    others: impl Iterator<Item = &'a Waiter>,
    now: Duration,
) -> Report {
    let report = watch.report(format_args!("stall: {}", describe(waiter, now)));
    let report = report.list("also waiting", others.map(|waiter| describe(waiter, now)));
    queues.iter().take(MAX_STREAMS).fold(report, |report, queue| list_operations(report, queue))
}

pub fn ended(watch: &Watch, waiter: &Waiter, now: Duration) -> Report {
    let (thread, call, age) = (waiter.thread, plain_name(waiter.call), now - waiter.first_seen);
    watch.report(format_args!("the stall has ended: thread {thread} waited {age:.1?} in {call}"))
}

fn describe(waiter: &Waiter, now: Duration) -> String {
    let Waiter { thread, call, target, activity, first_seen, .. } = *waiter;
    let name = std::fs::read_to_string(format!("/proc/self/task/{thread}/comm"));
    let name = name.map(|name| format!(" ({})", name.trim_end())).unwrap_or_default();
    let verb = if activity == Activity::Polling { "polling with" } else { "blocked in" };
    let target = match target {
        Target::Stream(stream) => stream.to_string(),
        Target::Device => "the whole device".into(),
        Target::Event(event) => match events::record_of(event) {
            Some(record) => format!("an event recorded on {}", record.queue.id),
            None => "an event whose record we did not see, such as another process's".into(),
        },
    };
    let (call, age) = (plain_name(call), now - first_seen);
    format!("thread {thread}{name} has been {verb} {call} for {age:.1?}, on {target}")
}

/// Leaves out the suffixes that only the headers use, such as `_v2_ptsz`.
fn plain_name(call: &str) -> &str {
    call.split('_').next().unwrap_or(call)
}

fn list_operations(report: Report, queue: &Queue) -> Report {
    let title = match unseen_steps(queue) {
        0 | 1 => format!("unfinished on {}, oldest first", queue.id),
        steps => format!(
            "queued on {}, oldest first; some of the first {steps} may have finished",
            queue.id
        ),
    };
    let works: Vec<Work> = queue.read(|_, all| all.iter().map(|it| it.work.clone()).collect());
    // A record takes no time, so it says nothing unless it is all that we saw.
    let is_shown = |(index, work): &(usize, &Work)| *index == 0 || !matches!(work, Work::Record);
    let names: Vec<String> =
        works.iter().enumerate().filter(is_shown).map(|(_, it)| name_of(it)).collect();
    let lines = names.chunk_by(|one, next| one == next).map(|same| match same.len() {
        1 => same[0].clone(),
        count => format!("{count} times: {}", same[0]),
    });
    report.list(&title, lines)
}

fn name_of(work: &Work) -> String {
    match work {
        Work::Kernel(Kernel { name: Some(name), .. }) => demangled(name),
        Work::Kernel(Kernel { handle: Handle(handle), .. }) => format!("kernel {handle:#x}"),
        Work::Graph(Handle(handle)) => format!("graph {handle:#x}"),
        Work::Copy => "a copy".into(),
        Work::Fill => "a fill".into(),
        Work::HostFunction => "a host function".into(),
        Work::Wait(Some(record)) => format!("a wait for {}", record.queue.id),
        Work::Wait(None) => "a wait for an event whose record we did not see".into(),
        Work::Record => "an event's record".into(),
        Work::Other(call) => plain_name(call).into(),
    }
}

fn demangled(name: &[u8]) -> String {
    // Otherwise a kernel with a C name such as `f` would be read as a type.
    let symbol = name.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let text = symbol.and_then(|symbol| symbol.demangle().ok());
    text.unwrap_or_else(|| String::from_utf8_lossy(name).into())
}

#[test]
fn a_name_is_demangled_if_it_can_be_and_otherwise_kept() {
    assert_eq!(demangled(b"_ZN4demo4spinILi3EEEvy"), "void demo::spin<3>(unsigned long long)");
    for name in ["f", "triton_poi_fused_add_0", "_Znonsense", ""] {
        assert_eq!(demangled(name.as_bytes()), name);
    }
}
