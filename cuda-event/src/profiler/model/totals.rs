//! A bounded number of rows, one for each path, to which each span is added.

use super::path::{NameHash, Path};
use super::row::Row;
use super::span::Span;
use foldhash::{HashMap, HashSet};

/// The limit for the device, and again for the host.
pub const MAX_NAMES: usize = 4096;
/// Past this many rows, a span with a new path goes to its name's row at the top of the tree.
const MAX_PATHS: usize = 4 * MAX_NAMES;

#[derive(Clone, Default)]
pub struct Totals {
    rows: HashMap<u64, Row>,
    /// The names on the host, and those on the device.
    names: [HashSet<NameHash>; 2],
    /// Spans whose names came too late to have a row.
    unsummarised: u64,
}

impl Totals {
    fn row(&mut self, name: &str, on_device: bool, mut path: Path) -> Option<&mut Row> {
        if !self.rows.contains_key(&path.id) {
            let (names, hash) =
                (&mut self.names[usize::from(on_device)], NameHash::of(name, on_device));
            if names.len() == MAX_NAMES && !names.contains(&hash) {
                return None;
            }
            names.insert(hash);
            if self.rows.len() >= MAX_PATHS {
                path = Path::of([], hash);
            }
        }
        Some(self.rows.entry(path.id).or_insert_with(|| Row::empty(name, on_device, path)))
    }

    pub fn add(&mut self, span: &Span) {
        match self.row(span.name(), span.track().is_some(), span.path) {
            Some(row) => row.add(span),
            None => self.unsummarised += 1,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.unsummarised += other.unsummarised;
        for new in other.rows.values() {
            match self.row(&new.name, new.on_device, new.path) {
                Some(row) => row.merge(new),
                None => self.unsummarised += new.all.count,
            }
        }
    }

    pub fn unsummarised(&self) -> u64 {
        self.unsummarised
    }

    pub fn into_rows(self) -> Vec<Row> {
        self.rows.into_values().collect()
    }
}

#[test]
fn paths_are_bounded_and_every_span_of_a_known_name_still_counts() {
    let (mut totals, inner) = (Totals::default(), Span::for_test("inner"));
    for index in 0..2 * MAX_PATHS {
        let [outer, own] = [&index.to_string(), "inner"].map(|name| NameHash::of(name, false));
        totals.add(&Span { path: Path::of([outer], own), ..inner.clone() });
    }
    let counts: Vec<_> = totals.into_rows().iter().map(|row| row.all.count).collect();
    assert_eq!((counts.len(), counts.iter().sum()), (MAX_PATHS + 1, 2 * MAX_PATHS as u64));
}
