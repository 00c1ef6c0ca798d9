//! Words a verdict: the culprits first, then where the other ranks stand, and what to try next.

use super::blame::{self, Culprit};
use super::place::Activity;
use super::stored::{Answer, Cause, Process};
use super::tally::{Absent, Group, Tally};
use crate::state::{Kind, Trouble};
use crate::wording::{self, LONG_STACK, SHORT_STACK};
use cuda_event::internal::{Report, shortened};
use std::collections::BTreeSet;

const MAX_CULPRITS: usize = 3;
const MAX_GROUPS: usize = 6;
const MAX_RANGES: usize = 8;
const MAX_HOSTS: usize = 6;
const MAX_HOST_BYTES: usize = 64;

/// `start` makes a report from its headline.
pub fn word(tally: &Tally, start: impl FnOnce(String) -> Report) -> Report {
    let (groups, absent) = (tally.groups(), tally.absent());
    if let (1, Some(trouble), [only]) = (tally.size, &tally.trouble, &groups[..]) {
        return wording::report(start, &only.answer.state, trouble);
    }
    let culprits = blame::culprits(tally, &groups, &absent);
    let mut report = start(headline(tally));
    let (named, unnamed) = culprits.split_at(culprits.len().min(MAX_CULPRITS));
    for culprit in named {
        let ranks = ranks_of(tally, culprit);
        let (heading, lines) = describe_culprit(culprit);
        report = report.heading(format_args!("culprit: {} {heading}", first_of(&ranks)));
        report = report.lines(likewise(&ranks).into_iter().chain(lines));
    }
    if !unnamed.is_empty() {
        let ranks = unnamed.iter().flat_map(|it| ranks_of(tally, it)).map(|(rank, _)| rank);
        report = report.heading(format_args!("more culprits: {}", ranges(ranks)));
    }
    let (no_culprit, advice) = match culprits.first() {
        Some(culprit) => (None, advice(culprit)),
        None => {
            let (reason, advice) = why_nobody(&groups, &absent);
            (Some(reason), format!("next: {advice}"))
        }
    };
    if let Some(reason) = no_culprit {
        report = report.heading(format_args!("no rank is to blame that we know of: {reason}"));
    }
    let blamed: BTreeSet<u32> =
        culprits.iter().flat_map(|it| ranks_of(tally, it)).map(|(rank, _)| rank).collect();
    let rest = |group: &Group| {
        Vec::from_iter(group.ranks.iter().copied().filter(|it| !blamed.contains(it)))
    };
    let mut others = groups.iter().map(|it| (it, rest(it))).filter(|(_, ranks)| !ranks.is_empty());
    for (Group { answer, .. }, ranks) in others.by_ref().take(MAX_GROUPS) {
        let most = if culprits.is_empty() { LONG_STACK } else { SHORT_STACK };
        report = report.heading(format_args!("{}: {}", ranges(ranks), standing(answer)));
        report = report.lines(stack(answer, most));
    }
    let more = Vec::from_iter(others.flat_map(|(_, ranks)| ranks));
    if !more.is_empty() {
        report = report.heading(format_args!("{}: at other places", ranges(more)));
    }
    for Absent { cause, ranks } in absent.iter().filter(|it| !blamed.contains(&it.ranks[0].0)) {
        let ranks = ranges(ranks.iter().map(|(rank, _)| *rank));
        report = report.heading(format_args!("{ranks}: {}", absence(*cause)));
    }
    report.heading(advice)
}

fn headline(tally: &Tally) -> String {
    let after = match tally.trouble {
        Some(Trouble::Stall { seconds, .. }) => format!(", after a stall of {seconds:.1}s"),
        Some(Trouble::Silence { seconds }) => format!(", after a silence of {seconds:.1}s"),
        Some(Trouble::Fault(_)) => ", after a fault".into(),
        None => String::new(),
    };
    format!("verdict on {} ranks{after}", tally.size)
}

type Located<'a> = (u32, Option<&'a Process>);

fn ranks_of<'a>(tally: &'a Tally, culprit: &'a Culprit<'_>) -> Vec<Located<'a>> {
    let mut ranks: Vec<Located<'a>> = match culprit {
        Culprit::Group(Group { ranks, .. })
        | Culprit::OtherLine(Group { ranks, .. })
        | Culprit::OtherCount { ranks, .. } => {
            ranks.iter().map(|rank| (*rank, Some(&tally.rank(*rank).process))).collect()
        }
        Culprit::Absent(absent) => absent.ranks.iter().map(|it| (it.0, it.1.as_ref())).collect(),
    };
    ranks.sort_by_key(|(rank, _)| *rank);
    ranks
}

fn first_of(ranks: &[Located<'_>]) -> String {
    match ranks[0] {
        (rank, Some(Process { host, id })) => {
            format!("rank {rank} (host {}, process {id})", shortened(host, MAX_HOST_BYTES))
        }
        (rank, None) => format!("rank {rank}"),
    }
}

fn likewise(ranks: &[Located<'_>]) -> Option<String> {
    let rest = Some(&ranks[1..]).filter(|rest| !rest.is_empty())?;
    let hosts: BTreeSet<&str> = rest.iter().filter_map(|(_, it)| Some(&*(*it)?.host)).collect();
    let on = (!hosts.is_empty()).then(|| format!(", on {}", first_few(hosts, MAX_HOSTS)));
    Some(format!("likewise {}{}", ranges(rest.iter().map(|it| it.0)), on.unwrap_or_default()))
}

/// Writes `rank 2`, or `ranks 0-1, 3`.
fn ranges(ranks: impl IntoIterator<Item = u32>) -> String {
    let mut ranks = Vec::from_iter(ranks);
    ranks.sort_unstable();
    let runs = ranks.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let runs = Vec::from_iter(runs);
    let list = first_few(&runs, MAX_RANGES);
    match ranks.len() {
        1 => format!("rank {list}"),
        count if runs.len() > MAX_RANGES => format!("{count} ranks, {list}"),
        _ => format!("ranks {list}"),
    }
}

fn first_few(items: impl IntoIterator<Item: ToString>, most: usize) -> String {
    let mut items = items.into_iter();
    let list = Vec::from_iter(items.by_ref().take(most).map(|it| it.to_string())).join(", ");
    if items.next().is_some() { list + " and more" } else { list }
}

/// Returns the rest of the culprit's line, and the lines under it.
fn describe_culprit(culprit: &Culprit<'_>) -> (String, Vec<String>) {
    match culprit {
        Culprit::Absent(Absent { cause, .. }) => (format!("is {}", absence(*cause)), Vec::new()),
        Culprit::OtherCount { count, usual, .. } => {
            let counts = format!("{count} of them in that stream, and most ranks {usual}");
            (format!("is out of step in its collectives: it has finished {counts}"), Vec::new())
        }
        Culprit::OtherLine(Group { answer, .. }) => (
            format!("is not where most ranks are, but {}", standing(answer)),
            stack(answer, LONG_STACK),
        ),
        Culprit::Group(Group { answer, .. }) => {
            let Answer { state, trouble, .. } = answer;
            let lines = match (answer.activity(), trouble) {
                (Activity::Faulted, Some(fault)) => {
                    return (
                        format!("has had a {}", wording::headline(state, fault)),
                        wording::body(state, fault),
                    );
                }
                (Activity::Stuck, _) => {
                    let threads = state.threads.iter().filter(|it| it.wait.is_some());
                    let threads =
                        threads.chain(answer.main_thread().filter(|it| it.wait.is_none()));
                    [
                        wording::suspect_lines(state, &answer.suspects, LONG_STACK),
                        wording::thread_lines(threads, SHORT_STACK),
                    ]
                    .concat()
                }
                _ => wording::thread_lines(state.threads.iter(), LONG_STACK),
            };
            (format!("is {}", standing(answer)), lines)
        }
    }
}

/// This reads well after "is".
fn standing(answer: &Answer) -> String {
    let seconds = answer.still_seconds;
    let front = answer.front().map(|front| &front.operation.name);
    match (answer.activity(), front) {
        (Activity::Faulted, _) => "faulted".into(),
        (Activity::Running, _) => "still giving its device work".into(),
        (Activity::Waiting, Some(kernel)) => format!("waiting for other ranks in {kernel}"),
        (Activity::Waiting, None) => "waiting for other ranks on the host".into(),
        (Activity::Idle, _) => {
            format!("elsewhere on the host, with an idle device for {seconds:.1}s")
        }
        (Activity::Stuck, _) => {
            let place = wording::place(&answer.state, &answer.suspects).unwrap_or_default();
            format!("stuck for {seconds:.1}s {place}")
        }
        (Activity::Unclear, front) => {
            let front = front.map_or("work that we did not see", |name| name);
            format!("held for {seconds:.1}s by {front}, which may be waiting for other ranks")
        }
    }
}

fn stack(answer: &Answer, most: usize) -> Vec<String> {
    match (answer.activity(), answer.front(), answer.main_thread()) {
        (Activity::Running, ..) | (_, None, None) => Vec::new(),
        (_, Some(_), _) => wording::suspect_lines(&answer.state, &answer.suspects, most),
        (_, None, Some(thread)) => wording::titled("at", &thread.stack, most),
    }
}

/// This reads well after "is".
pub fn absence(cause: Cause) -> &'static str {
    match cause {
        Cause::Stopped => "stopped, by a signal or a debugger",
        Cause::Died => "gone, with no word of an exit: it was killed, crashed or called _exit",
        Cause::Ended => "gone: it may have exited normally, or have been killed",
        Cause::Silent => "not answering",
        Cause::NotStarted => {
            "alive, but none of its present processes has started CUDA under the command"
        }
        Cause::Exited => "gone: it has exited by itself, or is exiting",
        Cause::Unseen => {
            "not answering, and has not written to the folder since the judging rank started"
        }
        Cause::OutOfReach => "not seen on this host",
        Cause::Unknown => "not heard from",
    }
}

fn advice(culprit: &Culprit<'_>) -> String {
    let advice = match culprit {
        Culprit::Group(Group { answer, .. }) => match (answer.activity(), &answer.trouble) {
            (Activity::Faulted, Some(fault)) => return wording::advice(fault),
            (Activity::Stuck, _) => {
                let suspects = answer.suspects.clone();
                return wording::advice(&Trouble::Stall {
                    seconds: answer.still_seconds,
                    suspects,
                });
            }
            _ => "find out what keeps it there; if such a pause is normal, raise the limit",
        },
        Culprit::Absent(Absent { cause: Cause::Stopped, .. }) => "continue it, with kill -CONT",
        Culprit::Absent(Absent { cause: Cause::Silent | Cause::Unseen, .. }) => {
            "check that its host is up and sees the same folder, and that its process runs"
        }
        Culprit::Absent(Absent { cause: Cause::NotStarted, .. }) => {
            "find out what delays its start"
        }
        Culprit::Absent(Absent { cause: Cause::Exited, .. }) => {
            "read the end of its output, and check that all ranks take the same number of steps"
        }
        Culprit::Absent(Absent { cause: Cause::Ended, .. }) => {
            "read the end of its output: it may have taken too few steps, or run out of memory"
        }
        Culprit::Absent(_) => "read the end of its output, and its host's log for lack of memory",
        Culprit::OtherLine(_) | Culprit::OtherCount { .. } => {
            "check that all ranks make the same collectives in the same order, and then its links"
        }
    };
    format!("next: {advice}")
}

/// Returns why, and what to try.
fn why_nobody(groups: &[&Group], absent: &[Absent]) -> (&'static str, &'static str) {
    let has = |cause| absent.iter().any(|it| it.cause == cause);
    let all = |activity| groups.iter().all(|it| it.place.activity == activity);
    let is_graph =
        |it: &&Group| it.answer.front().is_some_and(|it| it.operation.kind == Kind::Graph);
    if has(Cause::OutOfReach) {
        (
            "some ranks are out of reach",
            "run with --reports and a folder that all hosts share; by hand, set MASTER_ADDR too",
        )
    } else if has(Cause::Unseen) {
        ("some ranks are out of reach", "check that all hosts share the folder of --reports")
    } else if has(Cause::Unknown) {
        ("some answers are missing", "look at the ranks that were not heard from")
    } else if all(Activity::Waiting) {
        (
            "all wait for each other",
            "check the network, and that the ranks' calls match in size and order",
        )
    } else if groups.iter().any(is_graph) {
        ("we cannot see into a graph", "run with --abort --dump, to name the kernel inside it")
    } else if groups.len() == 1 && absent.is_empty() {
        (
            "all stand at the same place",
            "look at that line; if such a pause is normal, raise the limit",
        )
    } else {
        ("we cannot tell which waits for which", "compare these places, starting with the rarest")
    }
}
