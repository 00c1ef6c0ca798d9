//! The state that the Python package 0.2.0 pickled, as JSON. Times are in seconds.

use super::format_2::{Stored, StoredCode, StoredError, StoredSpan};
use crate::profiler::model::{Path, Row};
use crate::profiler::report::FirstFormat;
use serde::Deserialize;
use serde_json::{Result, Value};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

const KEPT_LINES: [&str; 3] = ["busy ", "running: ", "scopes in graphs "];
const BUSY_MEANS: &str =
    "stored by 0.2.0, whose busy share is all the time in scopes, waiting included";
const UNSUMMARISED: &str = "scopes left out of this table: ";

/// A span's name, track, id, parent, arguments, start and duration, and whether it was replayed.
type Span = (String, Option<String>, u64, Option<u64>, BTreeMap<String, String>, f64, f64, bool);
/// A name, whether it is on the device, its count and its total.
type Totals = (String, bool, u64, f64);

#[derive(Deserialize)]
struct State {
    spans: Vec<Span>,
    summary: Vec<Totals>,
    /// For each row, every time that a percentile can be, after the last rank that gives it.
    steps: Vec<Vec<(u64, f64)>>,
    /// The dropped and the pending scopes.
    counts: (u64, usize),
    /// Its text, kind, call and code.
    error: Option<(String, String, String, Option<u32>)>,
    table: String,
    trace: String,
}

#[derive(Deserialize)]
struct Trace {
    #[serde(default, rename = "baseTimeNanoseconds")]
    base: u64,
}

fn nanos(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

pub(super) fn read(json: &str) -> Result<Stored> {
    let State { spans, summary, steps, counts, error, table, trace } = serde_json::from_str(json)?;
    let (events, first_span) = events_of(&trace)?;
    let first_start = spans.iter().map(|span| nanos(span.5)).min();
    let since_base =
        first_span.zip(first_start).map_or(0, |(time, start)| time.saturating_sub(start));
    let is_kept = |line: &&str| KEPT_LINES.iter().any(|start| line.starts_with(start));
    let caution = table.contains("\nbusy ").then_some(BUSY_MEANS);
    let lines =
        caution.into_iter().chain(table.lines().filter(is_kept)).map(String::from).collect();
    let unsummarised = table.lines().find_map(|line| line.strip_prefix(UNSUMMARISED)?.parse().ok());

    let mut tracks = BTreeMap::new();
    let span = |(name, track, id, parent, arguments, start, duration, is_replayed): Span| {
        let next = tracks.len();
        let track = track.map(|name| *tracks.entry(name).or_insert(next));
        let (start, duration) = (nanos(start), nanos(duration));
        StoredSpan {
            scope: (name, track, 0, arguments.into_iter().collect()),
            id,
            parent,
            times: [start, 0, duration],
            host: [start, if track.is_none() { duration } else { 0 }],
            replay_tick: is_replayed.then_some(0),
            ..StoredSpan::default()
        }
    };
    Ok(Stored {
        unix_epoch: serde_json::from_str::<Trace>(&trace)?.base.saturating_add(since_base),
        rows: rows_of(summary, steps, &spans),
        spans: spans.into_iter().map(span).collect(),
        tracks: tracks.into_iter().map(|(name, index)| (index, name)).collect(),
        threads: vec![None],
        dropped: counts.0,
        unsummarised: unsummarised.unwrap_or(0),
        pending: counts.1,
        error: error.map(|(text, kind, call, code)| StoredError {
            text,
            kind,
            call,
            code: code.map(StoredCode::Driver),
        }),
        first_format: Some(FirstFormat { lines, events }),
        ..Stored::default()
    })
}

/// Returns the trace's events, and the nanoseconds from its base time to its first finished span.
/// It was written with an event on each line but the first and the last.
fn events_of(trace: &str) -> Result<(String, Option<u64>)> {
    let (mut events, mut starts) = (String::new(), Vec::new());
    for line in trace.lines().skip(1).filter(|line| line.starts_with('{')) {
        let line = line.trim_end_matches(',');
        let event: Value = serde_json::from_str(line)?;
        if event["ph"] == "X" && event["cat"] != "queue" && event["args"]["unfinished"] != true {
            starts.extend(event["ts"].as_f64().map(|micros| (micros * 1e3).round() as u64));
        }
        events.extend([line, "\n"]);
    }
    Ok((events, starts.into_iter().min()))
}

/// Gives each name one row. It goes under another's if all of its spans that were kept ran there.
fn rows_of(summary: Vec<Totals>, steps: Vec<Vec<(u64, f64)>>, spans: &[Span]) -> Vec<Row> {
    let ids: HashMap<_, _> = summary.iter().map(|row| (row.0.clone(), row.1)).zip(1..).collect();
    let path_of = |span: &Span| ids.get(&(span.0.clone(), span.1.is_some())).copied().unwrap_or(0);
    let paths: HashMap<_, _> = spans.iter().map(|span| (span.2, path_of(span))).collect();
    let mut parents = HashMap::new();
    for span in spans {
        let parent = span.3.and_then(|id| paths.get(&id)).copied().unwrap_or(0);
        parents
            .entry(paths[&span.2])
            .and_modify(|it| *it = if *it == parent { parent } else { 0 })
            .or_insert(parent);
    }
    let time = |seconds| Duration::from_nanos(nanos(seconds));
    let row = |(((name, on_device, count, total), steps), id): ((Totals, Vec<(u64, f64)>), u64)| {
        let path = Path { id, parent: parents.get(&id).copied().unwrap_or(0) };
        let [min, max] =
            [steps.first(), steps.last()].map(|step| time(step.map_or(0.0, |it| it.1)));
        let mut row = Row { name, on_device, path, min, max, ..Row::default() };
        (row.all.count, row.all.total) = (count, time(total));
        let mut counted = 0;
        for (last_rank, seconds) in steps {
            row.times.0.insert(nanos(seconds), last_rank.saturating_sub(counted));
            counted = last_rank;
        }
        row
    };
    summary.into_iter().zip(steps).zip(1..).map(row).collect()
}
