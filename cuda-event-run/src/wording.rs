//! Words a process's state as a report: the cause first, the user's own lines, and what to try next.

use crate::fault_kinds::FaultKind;
use crate::naming::stack_lines;
use crate::python::Stack;
use crate::state::*;
use cuda_event::internal::Report;
use cuda_event::sys::CUresult;
use hashlink::LinkedHashMap;
use std::fmt;

/// How many lines a stack gets if it is the answer, and if it is one of several.
pub const LONG_STACK: usize = 8;
pub const SHORT_STACK: usize = 3;
const MAX_STREAMS: usize = 6;
const MAX_OTHER_STREAMS: usize = 4;
const MAX_THREAD_GROUPS: usize = 6;

pub fn report(start: impl FnOnce(String) -> Report, state: &State, trouble: &Trouble) -> Report {
    start(headline(state, trouble)).lines(body(state, trouble)).end_with(advice(trouble))
}

pub fn headline(state: &State, trouble: &Trouble) -> String {
    match trouble {
        Trouble::Stall { seconds, suspects } => match place(state, suspects) {
            Some(place) => format!("stall: the device has been stuck for {seconds:.1}s {place}"),
            None => format!(
                "stall: a wait has made no progress for {seconds:.1}s, behind no work that we saw"
            ),
        },
        Trouble::Fault(Fault { code, suspects, .. }) => {
            let kind = FaultKind::of(CUresult(*code)).map_or("an error", |kind| kind.description);
            let place = place(state, suspects);
            let place = place.as_deref().unwrap_or("while no work that we saw was unfinished");
            format!("fault: {kind} (error {code}) {place}")
        }
        Trouble::Silence { seconds } => {
            format!("silence: the device has been given no work for {seconds:.1}s")
        }
    }
}

pub fn place(state: &State, suspects: &Suspects) -> Option<String> {
    let Suspect { stream, operation } = suspects.listed.first()?;
    let first = format!("in {}, on {}", operation.name, state.streams.get(*stream)?.name);
    Some(match &suspects.doubts[..] {
        _ if suspects.only().is_some() => first,
        [doubt @ (Doubt::EarlyStart | Doubt::LateFault)] => {
            format!("probably {first}, but {doubt}")
        }
        doubts => {
            let doubts: Vec<String> = doubts.iter().map(Doubt::to_string).collect();
            let count = suspects.listed.len().saturating_add(suspects.unlisted);
            format!("in one of {count} operations, since {}", doubts.join(", and "))
        }
    })
}

pub fn body(state: &State, trouble: &Trouble) -> Vec<String> {
    let waiting = state.threads.iter().filter(|thread| thread.wait.is_some());
    match trouble {
        Trouble::Stall { suspects, .. } => [
            suspect_lines(state, suspects, LONG_STACK),
            Vec::from_iter(queued_behind(state, suspects)),
            thread_lines(waiting, SHORT_STACK),
            other_streams(state, &suspects.listed),
        ]
        .concat(),
        Trouble::Fault(Fault { suspects, failed_call, dump, .. }) => {
            let mut lines = suspect_lines(state, suspects, LONG_STACK);
            if let Some(call) = failed_call.as_ref().filter(|_| suspects.listed.is_empty()) {
                lines.push(format!("{} was the first call to fail", call.name));
                lines.extend(origin_lines("called", &call.origin, LONG_STACK));
            }
            lines.extend(dump.iter().flat_map(dump_lines));
            lines
        }
        Trouble::Silence { .. } => {
            [thread_lines(state.threads.iter(), LONG_STACK), other_streams(state, &[])].concat()
        }
    }
}

pub fn suspect_lines(state: &State, suspects: &Suspects, most: usize) -> Vec<String> {
    if let Some(only) = suspects.only() {
        return origin_lines("launched", &only.operation.origin, most);
    }
    let mut lines = Vec::new();
    for Suspect { stream, operation } in &suspects.listed {
        let stream = state.streams.get(*stream).map_or("a stream", |it| &it.name);
        lines.push(format!("{}, on {stream}", operation.name));
        lines.extend(indented(origin_lines("launched", &operation.origin, SHORT_STACK)));
    }
    lines.extend((suspects.unlisted > 0).then(|| format!("and {} more", suspects.unlisted)));
    lines
}

pub fn origin_lines(verb: &str, origin: &Origin, most: usize) -> Vec<String> {
    let Origin { thread, stack, earlier_stack } = origin;
    if !stack.is_empty() {
        return titled(&format!("{verb} from"), stack, most);
    }
    let mut lines = vec![format!("{verb} by {thread}")];
    lines.extend(titled("after work from", earlier_stack, most));
    lines
}

/// Lines a stack up after a title.
pub fn titled(title: &str, stack: &Stack, most: usize) -> Vec<String> {
    under_title(title, stack_lines(stack, most))
}

pub fn under_title(title: &str, lines: Vec<String>) -> Vec<String> {
    let titles = std::iter::once(title).chain(std::iter::repeat(""));
    let lines = titles.zip(lines);
    lines.map(|(start, line)| format!("{start:0$} {line}", title.len())).collect()
}

pub fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

/// Counts the work that cannot run until the suspect has finished.
fn queued_behind(state: &State, suspects: &Suspects) -> Option<String> {
    let stream = suspects.listed.first()?.stream;
    suspects.listed.iter().all(|suspect| suspect.stream == stream).then_some(())?;
    let mut held = vec![stream];
    let is_held = |held: &[usize], (index, it): &(usize, &Stream)| {
        !held.contains(index) && it.waits_for.iter().any(|awaited| held.contains(awaited))
    };
    while let Some((index, _)) = state.streams.iter().enumerate().find(|it| is_held(&held, it)) {
        held.push(index);
    }
    let held: Vec<&Stream> = held.iter().filter_map(|index| state.streams.get(*index)).collect();
    let count = held.iter().map(|it| it.length).fold(0, usize::saturating_add).saturating_sub(1);
    let waiting = match &held[..] {
        [] | [_] => String::new(),
        [_, one] => format!("; {} waits for it", one.name),
        [_, first, more @ ..] => format!("; {} and {} more wait for it", first.name, more.len()),
    };
    let it = if suspects.only().is_some() { "it" } else { "the first" };
    match count {
        0 => (!waiting.is_empty()).then(|| format!("no more work is queued behind {it}{waiting}")),
        1 => Some(format!("1 more operation is queued behind {it}{waiting}")),
        _ => Some(format!("{count} more operations are queued behind {it}{waiting}")),
    }
}

/// Gives the threads that stand at the same place one entry.
pub fn thread_lines<'a>(threads: impl Iterator<Item = &'a Thread>, most: usize) -> Vec<String> {
    let mut groups: LinkedHashMap<_, Vec<&Thread>> = LinkedHashMap::new();
    for thread in threads {
        let call = thread.wait.as_ref().map(|wait| (&wait.call, &wait.target));
        // Unlike `entry`, this leaves a group in its place.
        match groups.get_mut(&(call, &thread.stack)) {
            Some(group) => group.push(thread),
            None => _ = groups.insert((call, &thread.stack), vec![thread]),
        }
    }
    let mut lines = Vec::new();
    for group in groups.values().take(MAX_THREAD_GROUPS) {
        let Thread { name, stack, wait } = group[0];
        let wait = wait.as_ref().map(|wait| format!(" {wait}")).unwrap_or_default();
        let like = (group.len() > 1).then(|| format!(", and {} more likewise", group.len() - 1));
        lines.push(format!("{name}{wait}{}", like.unwrap_or_default()));
        lines.extend(indented(titled("at", stack, most)));
    }
    let more: usize = groups.values().skip(MAX_THREAD_GROUPS).map(Vec::len).sum();
    lines.extend((more > 0).then(|| format!("and {more} more threads")));
    lines
}

/// Says where each stream that has work stands.
pub fn stream_lines(state: &State) -> Vec<String> {
    let mut lines = Vec::new();
    for Stream { name, front, length, waits_for, .. } in state.streams.iter().take(MAX_STREAMS) {
        let behind = length.saturating_sub(1);
        let behind = (behind > 0).then(|| format!(", with {behind} more queued"));
        lines.push(format!("{name} stands at {}{}", front.name, behind.unwrap_or_default()));
        let most = if waits_for.is_empty() { LONG_STACK } else { 1 };
        lines.extend(indented(origin_lines("launched", &front.origin, most)));
    }
    let more = state.streams.len().saturating_sub(MAX_STREAMS);
    lines.extend((more > 0).then(|| format!("and {more} more streams have work")));
    lines
}

/// Lists the streams that have no suspect, and that wait for no other.
fn other_streams(state: &State, suspects: &[Suspect]) -> Vec<String> {
    let is_other = |(index, stream): &(usize, &Stream)| {
        stream.waits_for.is_empty() && suspects.iter().all(|suspect| suspect.stream != *index)
    };
    let mut others = state.streams.iter().enumerate().filter(is_other).map(|(_, stream)| stream);
    let mut lines = Vec::new();
    for Stream { name, front, .. } in others.by_ref().take(MAX_OTHER_STREAMS) {
        lines.push(format!("{name} was last seen at {}", front.name));
        lines.extend(indented(origin_lines("launched", &front.origin, 1)));
    }
    let more = others.count();
    lines.extend((more > 0).then(|| format!("and {more} more streams have work")));
    lines
}

pub fn dump_lines(dump: &Result<Dump, String>) -> Vec<String> {
    let Dump { path, running_kernels } = match dump {
        Ok(dump) => dump,
        Err(cause) => return vec![cause.clone()],
    };
    let running = match &running_kernels[..] {
        [] => vec!["no kernel was running".into()],
        kernels => kernels.iter().take(LONG_STACK).map(|it| format!("running: {it}")).collect(),
    };
    [running, vec![format!("the dump is in {path}")]].concat()
}

pub fn advice(trouble: &Trouble) -> String {
    let advice = match trouble {
        Trouble::Stall { suspects, .. } => {
            match suspects.listed.first().map(|it| it.operation.kind) {
                Some(Kind::Communication) => {
                    "it waits for other ranks, so find out where they stand"
                }
                Some(Kind::Graph) => "run with --abort --dump, to name the kernel inside the graph",
                Some(Kind::Kernel | Kind::Unnamed) => {
                    "check the kernel's loops and barriers with that launch's inputs; if it is only \
                 slow, raise --stall"
                }
                Some(Kind::Wait | Kind::Other) | None => {
                    "check that the thread or process which should end this wait is still running"
                }
            }
        }
        Trouble::Fault(Fault { dump: Some(Ok(_)), .. }) => {
            "open the dump in cuda-gdb with `target cudacore`, to see the kernel's own line"
        }
        Trouble::Fault(Fault { code, suspects, .. }) => match suspects.listed.first() {
            Some(first) if first.operation.kind == Kind::Graph && suspects.only().is_some() => {
                "run with --dump, to name the kernel inside the graph"
            }
            Some(_) if suspects.doubts.contains(&Doubt::LateFault) => {
                "run it under compute-sanitizer, to name the one kernel"
            }
            Some(_) if suspects.only().is_none() => "run with --dump, to name the one kernel",
            _ => FaultKind::of(CUresult(*code)).map_or("run with --dump", |kind| kind.advice),
        },
        Trouble::Silence { .. } => {
            "find out what those threads wait for; if such a pause is normal, raise --silence"
        }
    };
    format!("next: {advice}")
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SeveralStreams => "several streams had work under way",
            Self::SeveralThreads => "several threads launched into one stream at once",
            Self::SharedEvent => "quick launches share one progress event",
            Self::EarlyStart => "the next kernel may start before the last has ended",
            Self::LateFault => "such a fault can show one kernel late",
            Self::NobodyLooked => "we could not look in time",
        })
    }
}

impl fmt::Display for ThreadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {}", self.id)?;
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { call, is_polling, target, seconds } = self;
        let verb = if *is_polling { "polling with" } else { "blocked in" };
        write!(f, "has been {verb} {call} for {seconds:.1}s, on {target}")
    }
}
