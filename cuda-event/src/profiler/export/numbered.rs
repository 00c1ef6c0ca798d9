//! Finds the names that differ only in their numbers, and writes one name for them all.

use std::collections::{BTreeMap, BTreeSet};

/// A number with fewer values, as in `fc1` and `fc2`, more likely tells different things apart.
const MIN_VALUES: usize = 3;
const MAX_RANGES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece<'a> {
    Text(&'a str),
    /// Its value, and its digits.
    Number(u64, &'a str),
}

fn pieces(name: &str) -> Vec<Piece<'_>> {
    let mut rest = name;
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| {
        let piece;
        (piece, rest) = rest.split_at(run.len());
        piece.parse().map_or(Piece::Text(piece), |value| Piece::Number(value, piece))
    })
    .collect()
}

/// Returns the different pieces that names of one shape have at each place.
fn by_place<'a>(names: impl Iterator<Item = &'a str>) -> Vec<BTreeSet<Piece<'a>>> {
    let mut places = Vec::<BTreeSet<_>>::new();
    for pieces in names.map(pieces) {
        places.resize_with(pieces.len(), BTreeSet::new);
        places.iter_mut().zip(pieces).for_each(|(place, piece)| _ = place.insert(piece));
    }
    places
}

/// Groups the items whose names are the same but for numbers that count through a series.
pub fn series<'a, T>(items: impl IntoIterator<Item = (&'a str, T)>) -> Vec<Vec<(&'a str, T)>> {
    let group = |items: Vec<(&'a str, T)>, is_kept: &dyn Fn(usize, Piece<'_>) -> bool| {
        let mut groups = BTreeMap::<Vec<_>, Vec<_>>::new();
        for item in items {
            let pieces = pieces(item.0).into_iter().enumerate();
            let key = pieces.map(|(place, piece)| is_kept(place, piece).then_some(piece));
            groups.entry(key.collect()).or_default().push(item);
        }
        groups.into_values()
    };
    let shapes = group(items.into_iter().collect(), &|_, piece| matches!(piece, Piece::Text(_)));
    let split = |shape: Vec<(&'a str, T)>| {
        let places = by_place(shape.iter().map(|item| item.0));
        group(shape, &|place, _| places[place].len() < MIN_VALUES)
    };
    shapes.flat_map(split).collect()
}

/// Writes the names of one series as one, such as `layers.{0-6,8-31}.mlp`.
pub fn joint_name<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let text = |(Piece::Text(text) | Piece::Number(_, text))| text;
    let written = |place: BTreeSet<Piece<'a>>| {
        let place = Vec::from_iter(place);
        let runs = place.chunk_by(
            |a, b| matches!((a, b), (Piece::Number(a, _), Piece::Number(b, _)) if b - a == 1),
        );
        let range = |run: &[Piece<'a>]| match *run {
            [first, .., last] => format!("{}-{}", text(first), text(last)),
            _ => text(run[0]).into(),
        };
        let mut ranges: Vec<String> = runs.map(range).collect();
        if ranges.len() > MAX_RANGES {
            ranges.splice(MAX_RANGES - 1..ranges.len() - 1, ["...".into()]);
        }
        if place.len() == 1 { ranges.concat() } else { format!("{{{}}}", ranges.join(",")) }
    };
    by_place(names).into_iter().map(written).collect()
}

#[test]
fn only_a_number_that_counts_through_a_series_is_folded() {
    let folded = |names: &str| {
        let series = series(names.split(' ').map(|name| (name, ())));
        series
            .iter()
            .map(|it| joint_name(it.iter().map(|item| item.0)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(folded("é9 é10 é11 é13 e1"), "e1 é{9-11,13}");
    assert_eq!(folded("0.fc1 0.fc2 1.fc1 1.fc2 2.fc1 2.fc2"), "{0-2}.fc1 {0-2}.fc2");
    assert_eq!(folded("b00 b02 b04 b06 b08 b10"), "b{00,02,04,...,10}");
    assert_eq!(folded("99999999999999999999 1 2 3"), "{1-3} 99999999999999999999");
}
