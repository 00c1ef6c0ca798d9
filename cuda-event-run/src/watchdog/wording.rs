//! What a report says.

use crate::notes::events::{self, POLL_CALL};
use crate::notes::launches::{self, Launch, Work};
use crate::notes::threads::Waiter;
use crate::target::{StreamId, Target};
use cuda_event::hang::{Report, Watch};
use std::time::Duration;

/// A wait for a whole context lists the launches of this many streams.
const MAX_STREAMS: usize = 4;

pub fn stall<'a>(
    watch: &Watch,
    (waiter, age): (&Waiter, Duration),
    stream: Option<StreamId>,
    others: impl Iterator<Item = (&'a Waiter, Duration)>,
) -> Report {
    let mut report = watch.report(format_args!("stall: {}", describe(waiter, age)));
    report = report.list("also waiting", others.map(|(waiter, age)| describe(waiter, age)));
    for (stream, launches) in launches::latest(stream).into_iter().take(MAX_STREAMS) {
        let title = format!("last launched on {stream}, latest first");
        report = report.list(&title, launches.iter().map(describe_launch));
    }
    report
}

pub fn ended(watch: &Watch, waiter: &Waiter, age: Duration) -> Report {
    let Waiter { thread, call, .. } = waiter;
    let call = plain_name(call);
    watch.report(format_args!("the stall has ended: thread {thread} waited {age:.1?} in {call}"))
}

fn describe(waiter: &Waiter, age: Duration) -> String {
    let Waiter { thread, call, target, .. } = *waiter;
    let name = std::fs::read_to_string(format!("/proc/self/task/{thread}/comm"));
    let name = name.map(|name| format!(" ({})", name.trim_end())).unwrap_or_default();
    let verb = if call == POLL_CALL { "polling with" } else { "blocked in" };
    let target = match target {
        Target::Stream(stream) => stream.to_string(),
        Target::Context(_) => "the whole device".into(),
        Target::Event(event) => match events::note_of(event).stream {
            Some(stream) => format!("an event recorded on {stream}"),
            None => "an event that a graph or another process records".into(),
        },
    };
    format!("thread {thread}{name} has been {verb} {} for {age:.1?}, on {target}", plain_name(call))
}

/// Leaves out the suffixes that only the headers use, such as `_v2_ptsz`.
fn plain_name(call: &str) -> &str {
    call.split('_').next().unwrap_or(call)
}

fn describe_launch(Launch { handle, work, count }: &Launch) -> String {
    let times = if *count > 1 { format!("{count} times: ") } else { String::new() };
    match work {
        Work::Kernel(Some(name)) => times + &demangled(name),
        Work::Kernel(None) => format!("{times}kernel {handle:#x}"),
        Work::Graph => format!("{times}graph {handle:#x}"),
    }
}

pub fn demangled(name: &[u8]) -> String {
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
