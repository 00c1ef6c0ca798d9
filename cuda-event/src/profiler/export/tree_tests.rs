//! The tree of the table, from spans with exact times.

use super::tree;
use crate::profiler::model::{NameHash, Path, Row, Span};
use std::time::Duration;

/// Makes the row at a path such as "step forward", from each span's microseconds.
fn row(path: &str, times: &[u64], change: impl Fn(usize, &mut Span)) -> Row {
    let name = path.rsplit(' ').next().unwrap();
    let mut names: Vec<_> = path.split(' ').map(|name| NameHash::of(name, true)).collect();
    let own = names.pop().unwrap();
    let mut row = Row::empty(name, true, Path::of(names, own));
    for (index, &micros) in times.iter().enumerate() {
        let duration = Duration::from_micros(micros);
        let mut span = Span { duration, host_bound: Some(Duration::ZERO), ..Span::for_test("") };
        change(index, &mut span);
        row.add(&span);
    }
    row
}

fn plain(path: &str, micros: u64) -> Row {
    row(path, &[micros], |_, _| ())
}

/// Gives each line's depth, name and share in percent.
fn shown(rows: &[Row]) -> Vec<String> {
    let line = |line: &tree::Line| {
        let (percent, star) = (100.0 * line.share.unwrap(), line.sampling.map_or("", |_| "*"));
        format!("{}{} {percent:.0}{star}", ">".repeat(line.depth), line.row.name)
    };
    tree::lines(rows).iter().map(line).collect()
}

#[test]
fn blocks_fold_with_their_parts_and_a_slow_one_stands_alone() {
    let mut rows = vec![plain("step", 10_000), plain("loader", 30_000)];
    for index in 0..8 {
        let (block, mlp) = (format!("step b.{index}"), if index == 5 { 2500 } else { 500 + index });
        rows.push(plain(&block, 500 + mlp));
        rows.push(plain(&format!("{block} b.{index}.mlp"), mlp));
    }
    let expected = [
        "loader 75",
        "step 25",
        ">b.{0-4,6-7} 70",
        ">>b.{0-4,6-7}.mlp 35",
        ">b.5 30",
        ">>b.5.mlp 25",
    ];
    assert_eq!(shown(&rows), expected);
}

#[test]
fn what_lies_in_two_scopes_that_cross_stands_under_the_longer_and_counts_once() {
    let rows = [
        plain("step", 6000),
        plain("load", 4000),
        plain("loss", 2000),
        plain("loss step forward", 1800),
        plain("loss step forward block", 1200),
        plain("update", 700),
        plain("step update optimizer", 600),
    ];
    let expected =
        ["step 60", ">forward 30", ">>block 20", ">optimizer 10", "load 40", "loss 20", "update 7"];
    assert_eq!(shown(&rows), expected);
}

#[test]
fn a_block_in_which_the_host_lost_its_lead_stands_alone() {
    let block = |index| {
        row(&format!("step b{index}"), &[1000], move |_, span| {
            // The host is as long in both, but only in one did the device catch up with it.
            span.ending.host_duration = Duration::from_micros(if index < 2 { 9000 } else { 50 });
            span.host_bound = Some(Duration::from_micros(if index == 1 { 40 } else { 0 }));
        })
    };
    let rows: Vec<_> = (0..10).map(block).chain([plain("step", 10_000)]).collect();
    assert_eq!(shown(&rows), ["step 100", ">b{0,2-9} 90", ">b1 10"]);
}

#[test]
fn a_single_delay_unfolds_a_block_only_if_it_weighs_much() {
    let block = |index: usize| {
        let delay = [2000, 50_000].get(index).unwrap_or(&0);
        row(&format!("step b{index}"), &[1000, 1000, 1000 + delay], |_, _| ())
    };
    let rows: Vec<_> = (0..16).map(block).chain([plain("step", 100_000)]).collect();
    assert_eq!(shown(&rows), ["step 100", ">b1 53", ">b{0,2-15} 47"]);
}

#[test]
fn blocks_of_two_kinds_take_few_lines_and_one_that_weighs_nothing_stays_folded() {
    let block = |index: u64| plain(&format!("step b{index}"), 100 + 200 * (index % 2));
    let tiny = |index: u64| plain(&format!("step norm{index}"), 1 + 5 * (index / 3));
    let rows: Vec<_> =
        (0..80).map(block).chain((0..4).map(tiny)).chain([plain("step", 20_000)]).collect();
    let lines = shown(&rows);
    assert_eq!((lines.len(), &*lines[2], &*lines[7]), (8, ">b{0,2,4,...,78} 20", ">norm{0-3} 0"));
}

#[test]
fn a_sampled_rows_share_is_of_the_steps_that_timed_it_and_a_rare_rows_is_of_all() {
    let rows = [
        row("step", &[2000, 1000, 1000, 1000], |index, span| span.holds_samples = index == 0),
        row("step block", &[1000], |_, span| span.ending.is_sampled = true),
        plain("step block mlp", 500),
        plain("step save", 500),
    ];
    assert_eq!(shown(&rows), ["step 100", ">block 50*", ">>mlp 25*", ">save 10"]);
}

#[test]
fn a_name_has_a_line_wherever_it_runs_and_at_the_top_if_its_parent_never_ended() {
    let paths =
        [("train", 60), ("train layer", 30), ("eval", 30), ("eval layer", 6), ("open layer", 10)];
    let rows = paths.map(|(path, micros)| plain(path, micros));
    assert_eq!(shown(&rows), ["train 60", ">layer 50", "eval 30", ">layer 20", "layer 10"]);
}
