//! A profile as text: a tree of rows, and notes under it.

use super::numbered::{joint_name, series};
use super::tree::{self, Line};
use crate::profiler::model::Span;
use crate::profiler::report::Profile;
use crate::text::Plain;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

const HEADING: &str =
    "on        count     total      mean       p50       p99  share  host-bound host-mean  name";
const SHARE: &str = "share: of the top-level scope, whose own share is of all the top-level scopes";
const HOST_BOUND: &str = "host-bound: the device had caught up with the host, which was slow or was waiting for the device";

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = tree::lines(&self.rows);
        f.write_str(HEADING)?;
        lines.iter().try_for_each(|line| write!(f, "\n{line}"))?;
        let mut notes = legend(&lines).into_iter().chain(self.notes());
        notes.try_for_each(|note| write!(f, "\n{}", Plain(&note)))
    }
}

impl fmt::Display for Line {
    // The name comes last, so that no width of character can bend the columns.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { depth, row, share, sampling } = self;
        let percent = |share: f64, digits: usize| format!("{:.digits$}%", 100.0 * share);
        let time = |time: Option<Duration>| time.map_or("-".into(), |time| format!("{time:.2?}"));
        write!(f, "{:6} {:>8}", if row.on_device { "device" } else { "host" }, row.all.count)?;
        let [p50, p99] = [50.0, 99.0].map(|percent| Some(row.percentile(percent)));
        for text in [Some(row.all.total), row.all.mean(), p50, p99].map(time) {
            write!(f, " {text:>9}")?;
        }
        let share = share.map_or("-".into(), |share| percent(share, 1));
        let star = if sampling.is_some() { '*' } else { ' ' };
        let unknown = if row.on_device { "?" } else { "-" };
        let host_bound = row.host_bound_share().map_or(unknown.into(), |share| percent(share, 0));
        let (on_host, indent) = (time(row.on_host.mean()), "  ".repeat(*depth));
        write!(f, " {share:>6}{star} {host_bound:>10} {on_host:>9}  {indent}{}", Plain(&row.name))
    }
}

/// Explains what these lines show that a reader could mistake.
fn legend(lines: &[Line]) -> Vec<String> {
    let has_two_wholes = lines.windows(2).any(|pair| {
        pair[0].depth == 0 && pair[1].depth == 1 && pair[0].share.is_some_and(|share| share < 0.99)
    });
    let is_host_bound = lines.iter().any(|line| line.row.host_bound_share() >= Some(0.005));
    let columns = [(has_two_wholes, SHARE), (is_host_bound, HOST_BOUND)];
    let samplings = BTreeSet::from_iter(lines.iter().filter_map(|line| line.sampling));
    let sampled = samplings.into_iter().map(|(timed, all)| {
        format!("* timed in only {timed} of the {all} spans around it, so its share is of those")
    });
    columns
        .into_iter()
        .filter(|(is_needed, _)| *is_needed)
        .map(|(_, text)| text.into())
        .chain(sampled)
        .collect()
}

impl Profile {
    /// Returns a line for each thing that the rows lack.
    fn notes(&self) -> Vec<String> {
        let is_empty = !self.rows.iter().any(|row| row.on_device);
        let mut notes =
            Vec::from_iter(self.remarks.if_empty().filter(|_| is_empty).map(String::from));
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (name, reason, count) in self.missed() {
            by_reason.entry(reason).or_default().push((name, count));
        }
        for (reason, names) in by_reason {
            notes.extend(series(names).into_iter().map(|names| {
                let count = names.iter().map(|(_, count)| *count).fold(0, u64::saturating_add);
                format!("missed {count} of {}: {reason}", joint_name(names.iter().map(|it| it.0)))
            }));
        }
        notes.extend(self.first_format.iter().flat_map(|stored| stored.lines.clone()));
        notes.extend(self.running.iter().map(|scope| format!("running: {scope}")));
        let tick = self.spans.iter().find_map(Span::duration_uncertainty);
        notes.extend(
            tick.map(|it| {
                format!("scopes in graphs are timed in steps of {it:.1?} on this device")
            }),
        );
        notes.extend(self.error.iter().map(|error| format!("error: {error}")));
        let counts = [
            (self.dropped, "dropped from the timeline"),
            (self.unsummarised, "left out of this table"),
            (self.pending as u64, "still running"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        notes.extend(counts.map(|(count, what)| format!("scopes {what}: {count}")));
        notes
    }
}
