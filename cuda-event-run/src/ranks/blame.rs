//! Decides which ranks hold the job up. Where the answers allow two readings, it blames nobody.

use super::place::Activity::{self, *};
use super::stored::Cause;
use super::tally::{Absent, Group, Tally};
use std::collections::BTreeMap;

/// Ranks that skip a collective stop at once. A wider gap between counts has grown step by step,
/// among ranks that have different parts to play.
const MAX_COUNT_GAP: u64 = 3;

pub enum Culprit<'a> {
    Group(&'a Group),
    Absent(&'a Absent),
    /// All wait, but this group does so at another place than most.
    OtherLine(&'a Group),
    /// All wait at one place, but these ranks have come there after another number of collectives.
    OtherCount {
        ranks: Vec<u32>,
        count: u64,
        usual: u64,
    },
}

/// `groups` and `absent` are the tally's.
pub fn culprits<'a>(tally: &Tally, groups: &[&'a Group], absent: &'a [Absent]) -> Vec<Culprit<'a>> {
    let count = |activity: Activity| -> usize {
        groups.iter().filter(|it| it.place.activity == activity).map(|it| it.ranks.len()).sum()
    };
    let is_most = |group: &Group| group.ranks.len() > (tally.answered() / 2).max(1);
    let in_groups = |activity, wanted: &dyn Fn(&Group) -> bool| -> Vec<Culprit<'a>> {
        let found = groups.iter().filter(|it| it.place.activity == activity && wanted(it));
        let mut rarest_first = Vec::from_iter(found);
        rarest_first.sort_by_key(|it| it.ranks.len());
        rarest_first.into_iter().map(|group| Culprit::Group(group)).collect()
    };
    let some_wait = tally.has_long_wait;
    // A kernel in which most ranks stand may be a collective whose name we do not know.
    let most_stand = groups
        .first()
        .is_some_and(|it| is_most(it) && matches!(it.place.activity, Stuck | Unclear));
    let is_held = some_wait || most_stand;
    let missing = |causes: &[Cause]| -> Vec<Culprit<'a>> {
        let is_blamed = |it: &&Absent| causes.contains(&it.cause) && is_held;
        absent.iter().filter(is_blamed).map(Culprit::Absent).collect()
    };
    let mut stopped = in_groups(Stuck, &|group| !is_most(group));
    stopped.extend(missing(&[Cause::Stopped, Cause::Died, Cause::Silent]));
    let mut elsewhere = in_groups(Idle, &|_| is_held);
    elsewhere.extend(missing(&[Cause::Ended, Cause::NotStarted]));
    // If many have not written to the folder, their hosts probably do not share it.
    let unseen = absent.iter().find(|it| it.cause == Cause::Unseen);
    let are_few_unseen = unseen.is_some_and(|it| it.ranks.len() < tally.answered());
    let by_weight = [
        in_groups(Faulted, &|_| true),
        stopped,
        elsewhere,
        missing(&[Cause::Exited]),
        in_groups(Stuck, &|_| some_wait),
        // Many ranks that run may just have nothing to do with the few that wait.
        in_groups(Running, &|group| is_held && 2 * group.ranks.len() <= tally.answered()),
        missing(if are_few_unseen { &[Cause::Unseen] } else { &[] }),
    ];
    let may_compare = absent.is_empty()
        && some_wait
        && count(Waiting) + count(Unclear) == tally.answered()
        && is_most(groups[0])
        && !groups.iter().any(|group| group.place.is_point_to_point);
    match by_weight.into_iter().find(|culprits| !culprits.is_empty()) {
        Some(culprits) => culprits,
        None if !may_compare => Vec::new(),
        None if groups.len() == 1 => by_count(tally, groups[0]),
        None => groups[1..].iter().map(|group| Culprit::OtherLine(group)).collect(),
    }
}

fn by_count<'a>(tally: &Tally, group: &Group) -> Vec<Culprit<'a>> {
    let mut counts = BTreeMap::<u64, Vec<u32>>::new();
    for &rank in &group.ranks {
        counts.entry(tally.rank(rank).collectives.unwrap_or(0)).or_default().push(rank);
    }
    let most = counts.iter().find(|(_, ranks)| 2 * ranks.len() > group.ranks.len());
    let Some((&usual, _)) = most else { return Vec::new() };
    counts.retain(|count, _| (1..=MAX_COUNT_GAP).contains(&count.abs_diff(usual)));
    counts.into_iter().map(|(count, ranks)| Culprit::OtherCount { ranks, count, usual }).collect()
}
