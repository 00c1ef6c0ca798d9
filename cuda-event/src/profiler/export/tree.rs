//! Arranges a profile's rows as the lines of a tree, with each series of blocks folded into one.

use super::numbered::{joint_name, series};
use crate::profiler::model::{NameHash, Row, share};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

/// A block stands out if it usually differs from the median block by this share of that one's time,
/// and the difference comes to `MIN_WEIGHT` of the top-level scope.
const MIN_DIFFERENCE: f64 = 0.25;
const MIN_WEIGHT: f64 = 0.002;
/// A busy host delays any block now and then, so one that is seldom slow must weigh this much.
const MIN_WEIGHT_IF_SELDOM: f64 = 0.05;
/// If more stand out, the rest share a line, as when every other layer is of another kind.
const MAX_SHOWN_ALONE: usize = 4;
/// Only this many of the longest rows are searched for scopes that cross.
const MAX_CROSSING: usize = 256;
/// Only a damaged profile is deeper.
const MAX_DEPTH: usize = 32;

pub struct Line {
    pub depth: usize,
    pub row: Row,
    /// Its share of its top-level scope. For such a scope, its share of them all.
    pub share: Option<f64>,
    /// If it was not always timed: in how many of the spans around it, and of how many.
    pub sampling: Option<(u64, u64)>,
}

/// Rows that are shown as one.
struct Node {
    row: Row,
    paths: Vec<u64>,
}

impl Node {
    fn absorb(&mut self, other: &Row, paths: &[u64]) {
        self.row.merge(other);
        self.paths.extend(paths);
    }
}

struct Tree<'a> {
    /// The rows that have no line yet, by the id of the path around them.
    children: HashMap<u64, Vec<&'a Row>>,
    lines: Vec<Line>,
}

/// Returns the device's lines and then the host's, with the longest first at each level.
pub fn lines(rows: &[Row]) -> Vec<Line> {
    let mut tree = Tree { children: HashMap::new(), lines: Vec::new() };
    let paths: HashSet<_> = rows.iter().map(|row| row.path.id).collect();
    // A graph's scopes do not nest in those around its launch, so they are compared among themselves.
    let mut tops = BTreeMap::<_, Vec<_>>::new();
    let crossings = crossings(rows, &paths);
    for row in rows {
        let crossed = || crossings.get(&row.path.parent).map(|(longer, _)| longer.path.id);
        match Some(row.path.parent).filter(|it| paths.contains(it)).or_else(crossed) {
            Some(parent) => tree.children.entry(parent).or_default().push(row),
            None => tops.entry((!row.on_device, row.on_host.count == 0)).or_default().push(row),
        }
    }
    let overlapped: HashSet<_> = crossings.values().map(|(_, shorter)| shorter.path.id).collect();
    for rows in tops.into_values() {
        let apart = rows.iter().filter(|row| !overlapped.contains(&row.path.id));
        let total = apart.map(|row| row.all.total).fold(Duration::ZERO, Duration::saturating_add);
        for node in fold(&rows, |row| share(row.all.total, total)) {
            let share = (!node.row.is_sampled).then(|| share(node.row.all.total, total));
            tree.add(Line { depth: 0, row: node.row, share, sampling: None }, &node.paths);
        }
    }
    tree.lines
}

/// Two scopes cross if one starts inside the other and outlasts it, as a step does a scope around
/// its forward pass. What lies in both has a path around it that no row has. For each such path,
/// this returns the longer of the two and the shorter.
fn crossings<'a>(rows: &'a [Row], paths: &HashSet<u64>) -> HashMap<u64, (&'a Row, &'a Row)> {
    let parents = rows.iter().map(|row| row.path.parent);
    let missing: HashSet<_> = parents.filter(|it| *it != 0 && !paths.contains(it)).collect();
    if missing.is_empty() {
        return HashMap::new();
    }
    let mut longest = Vec::from_iter(rows);
    longest.sort_by_key(|row| Reverse(row.all.total));
    longest.truncate(MAX_CROSSING);
    let mut found = HashMap::new();
    for (place, &longer) in longest.iter().enumerate() {
        for &shorter in &longest[place + 1..] {
            for (first, second) in [(longer, shorter), (shorter, longer)] {
                let is_outside = [0, first.path.parent].contains(&second.path.parent);
                let path = || first.path.child(NameHash::of(&second.name, second.on_device)).id;
                if let Some(path) = is_outside.then(path).filter(|it| missing.contains(it)) {
                    found.insert(path, (longer, shorter));
                }
            }
        }
    }
    found
}

impl Tree<'_> {
    /// Adds a line, and those of the rows inside `paths`.
    fn add(&mut self, line: Line, paths: &[u64]) {
        let (depth, sampling) = (line.depth + 1, line.sampling);
        let Row { all, holding_samples, .. } = line.row;
        let whole = line.share.filter(|_| depth > 1).unwrap_or(1.0);
        self.lines.push(line);
        let rows: Vec<_> =
            paths.iter().filter_map(|it| self.children.remove(it)).flatten().collect();
        let share_of = |row: &Row| {
            whole * share(row.all.total, if row.is_sampled { holding_samples } else { all }.total)
        };
        for Node { row, paths } in fold(&rows, share_of).into_iter().filter(|_| depth < MAX_DEPTH) {
            let is_partial = row.is_sampled && holding_samples.count < all.count;
            let sampling = sampling.or(is_partial.then_some((holding_samples.count, all.count)));
            self.add(Line { depth, share: Some(share_of(&row)), sampling, row }, &paths);
        }
    }
}

/// Makes a node of each series of siblings, and of each block that stands out from its series.
fn fold(rows: &[&Row], share_of: impl Fn(&Row) -> f64) -> Vec<Node> {
    let mut by_name = BTreeMap::<&str, Node>::new();
    for &row in rows {
        let entry = by_name.entry(&row.name).and_modify(|node| node.absorb(row, &[row.path.id]));
        entry.or_insert_with(|| Node { row: row.clone(), paths: vec![row.path.id] });
    }
    let mut nodes = Vec::new();
    for blocks in series(by_name) {
        let usual =
            [0, 1, 2].map(|index| median(blocks.iter().map(|(_, it)| times(&it.row)[index])));
        let oddness = |(_, node): &(&str, Node)| oddness(&node.row, usual, share_of(&node.row));
        let (mut odd, alike): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|it| oddness(it) > 0.0);
        odd.sort_by(|a, b| oddness(b).total_cmp(&oddness(a)));
        let others = odd.split_off(odd.len().min(MAX_SHOWN_ALONE));
        let (slower, faster) = others.into_iter().partition(|(_, it)| times(&it.row)[2] > usual[2]);
        nodes.extend(odd.into_iter().map(|(_, node)| node));
        nodes.extend([alike, slower, faster].into_iter().filter_map(joined));
    }
    nodes.sort_by_key(|node| Reverse(node.row.all.total));
    nodes
}

fn joined(blocks: Vec<(&str, Node)>) -> Option<Node> {
    let name = joint_name(blocks.iter().map(|(name, _)| *name));
    let mut nodes = blocks.into_iter().map(|(_, node)| node);
    let mut first = nodes.next()?;
    nodes.for_each(|node| first.absorb(&node.row, &node.paths));
    first.row.name = name;
    Some(first)
}

/// Returns the seconds of the median span, of the median on the host, and of the mean.
fn times(row: &Row) -> [f64; 3] {
    let on_host = row.host_times.at_rank(row.on_host.count.div_ceil(2));
    [Some(row.percentile(50.0)), on_host, row.all.mean()]
        .map(|it| it.unwrap_or_default().as_secs_f64())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2]
}

/// Returns the seconds by which a block differs from the usual one, or zero if it does not stand out.
fn oddness(row: &Row, usual: [f64; 3], share: f64) -> f64 {
    let [median, on_host, mean] = times(row);
    // A host that is far ahead blocks wherever the driver's queue fills up, and that delays nothing.
    let host_delay = if row.host_bound.is_zero() { 0.0 } else { on_host - usual[1] };
    let usually = (median - usual[0]).abs().max(host_delay);
    let differences =
        [(usually, usual[0], MIN_WEIGHT), (mean - usual[2], usual[2], MIN_WEIGHT_IF_SELDOM)];
    let standing_out = differences.into_iter().filter(|&(difference, usual, weight)| {
        difference > MIN_DIFFERENCE * usual && difference * share >= weight * mean
    });
    standing_out.map(|(difference, ..)| difference).fold(0.0, f64::max)
}
