//! Chrome trace JSON, which Perfetto opens.

use super::trace_file::{BarEvent, TraceFile, micros};
use crate::profiler::model::{Label, Span};
use crate::profiler::report::Profile;
use crate::text::format_clipped;
use serde_json::{Map, Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::time::Duration;

/// Viewers read times as f64 microseconds, which would round a Unix time to a quarter of one. So
/// times count from the last multiple of this many seconds, about 49 days, which processes share.
const BASE_STEP: u64 = 1 << 22;

/// The two groups of rows, which viewers show as processes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Device = 1,
    Host = 2,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowId {
    side: Side,
    index: usize,
}

struct TraceRow<'a> {
    name: String,
    bars: Vec<Bar<'a>>,
}

/// A bar in the trace. A device scope has two: its work, and the host's queuing of it.
#[derive(Clone, Copy)]
struct Bar<'a> {
    label: &'a Label,
    /// `None` if the scope is unfinished.
    span: Option<&'a Span>,
    start: Duration,
    end: Duration,
}

/// Where an arrow can attach.
#[derive(Clone, Copy)]
struct PlacedBar<'a> {
    bar: Bar<'a>,
    row: u64,
}

impl Profile {
    /// Names this process in its trace, such as "rank 3", and gives the trace ids of its own.
    #[must_use]
    pub fn with_process_name(self, name: &str) -> Self {
        Self { process_name: Some(format_clipped(&name)), ..self }
    }

    /// Writes Chrome trace JSON, for Perfetto: a row for each track and thread, and an arrow for
    /// each [`wait_for`](crate::Track::wait_for).
    ///
    /// Times are on the wall clock, counted from the Unix time in `baseTimeNanoseconds`. Scopes
    /// that are still running are drawn up to the present, and marked `unfinished`. Those that
    /// overlap without nesting go on extra rows of the same name.
    pub fn write_chrome_trace(&self, output: impl Write) -> io::Result<()> {
        let name = self.process_name.as_deref();
        // Viewers take ids as 31-bit numbers, and this leaves room above for the rows'.
        let own_ids = |name| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((name, self.unix_epoch())) >> 34
        };
        write_trace(&[(name, self)], name.map_or(0, own_ids), output)
    }

    /// Writes one Chrome trace of several processes, each under its name, such as "rank 3". They
    /// line up as well as their hosts' wall clocks do.
    pub fn write_joint_trace<'a>(
        profiles: impl IntoIterator<Item = (&'a str, &'a Self)>,
        output: impl Write,
    ) -> io::Result<()> {
        let profiles: Vec<_> = profiles.into_iter().map(|(name, it)| (Some(name), it)).collect();
        write_trace(&profiles, 0, output)
    }

    /// Returns the Unix time from which its own trace counts.
    fn trace_base(&self) -> Duration {
        Duration::from_secs(self.unix_epoch().as_secs() / BASE_STEP * BASE_STEP)
    }

    fn draw(&self, file: &mut TraceFile<impl Write>) -> io::Result<()> {
        if let Some(stored) = &self.first_format {
            let parse = |line| serde_json::from_str(line).map(Value::Object);
            return stored.events.lines().try_for_each(|line| file.event(parse(line)?));
        }
        for (side, name) in [(Side::Device, "Device"), (Side::Host, "Host")] {
            file.event(json!({"ph": "M", "name": "process_name", "pid": side as u64, "args": {"name": name}}))?;
        }
        // Viewers take a thread with its process's number for that process's main thread.
        let last_row = Side::Host as u64;
        let mut drawing = Drawing { file, epoch: self.unix_epoch() - self.trace_base(), last_row };
        let mut on_device = Vec::new();
        for (RowId { side, .. }, row) in self.trace_rows() {
            let placed = drawing.row(side, row)?;
            if side == Side::Device {
                on_device.extend(placed);
            }
        }
        drawing.arrows(&on_device)
    }

    fn trace_rows(&self) -> BTreeMap<RowId, TraceRow<'_>> {
        let mut rows = BTreeMap::new();
        let mut threads = HashMap::new();
        let mut add = |side, index, name: &dyn Fn() -> String, bar| {
            let row = rows.entry(RowId { side, index });
            row.or_insert_with(|| TraceRow { name: name(), bars: Vec::new() }).bars.push(bar);
        };
        for span in self.spans.iter().filter(|span| !span.replayed) {
            let next = threads.len();
            let thread = span.thread();
            let index = *threads.entry(thread.identity()).or_insert(next);
            let name = || thread.name().map_or_else(|| format!("thread {index}"), String::from);
            let (start, end) = (span.host_start, span.host_start + span.host_duration());
            add(Side::Host, index, &name, Bar { label: &span.label, span: Some(span), start, end });
        }
        let finished = self.spans.iter().map(|span| {
            let (start, end) = (span.start, span.start.saturating_add(span.duration));
            Bar { label: &span.label, span: Some(span), start, end }
        });
        let unfinished = self.running.iter().map(|scope| {
            let start = scope.started - self.epoch;
            Bar { label: &scope.label, span: None, start, end: start + scope.age }
        });
        for bar in finished.chain(unfinished) {
            if let Some(track) = &bar.label.track {
                add(Side::Device, track.index, &|| track.key.name.to_string(), bar);
            }
        }
        rows
    }
}

fn write_trace(
    profiles: &[(Option<&str>, &Profile)],
    first_id: u64,
    output: impl Write,
) -> io::Result<()> {
    let each = || profiles.iter().map(|(_, profile)| profile);
    let base = each().map(|profile| profile.trace_base()).min().unwrap_or_default();
    let mut file = TraceFile::start(output, base, first_id)?;
    for (name, profile) in profiles {
        file.start_process(*name, profile.trace_base());
        profile.draw(&mut file)?;
    }
    let dropped = each().map(|profile| profile.dropped).fold(0, u64::saturating_add);
    let pending = each().map(|profile| profile.pending).fold(0, usize::saturating_add);
    file.end(json!({"dropped": dropped, "pending": pending}))
}

/// Turns one profile's bars into events.
struct Drawing<'f, W: Write> {
    file: &'f mut TraceFile<W>,
    /// The profile's epoch, since its trace's base time.
    epoch: Duration,
    last_row: u64,
}

impl<W: Write> Drawing<'_, W> {
    fn timestamp(&self, time: Duration) -> f64 {
        micros(self.epoch.saturating_add(time))
    }

    fn new_row(&mut self, side: Side, name: &str) -> io::Result<u64> {
        self.last_row += 1;
        let (pid, row) = (side as u64, self.last_row);
        self.file.event(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": row, "args": {"name": name}}))?;
        Ok(row)
    }

    /// Viewers lose a bar that overlaps another on its row without being inside it.
    fn row<'a>(
        &mut self,
        side: Side,
        TraceRow { name, mut bars }: TraceRow<'a>,
    ) -> io::Result<Vec<PlacedBar<'a>>> {
        bars.sort_by_key(|bar| (bar.start, Reverse(bar.end)));
        let main_row = self.new_row(side, &name)?;
        let mut enclosing = Vec::new();
        let mut extra_rows = BinaryHeap::new();
        let mut placed = Vec::new();
        for bar @ Bar { start, end, .. } in bars {
            while enclosing.last().is_some_and(|outer| *outer <= start) {
                enclosing.pop();
            }
            let mut row = main_row;
            if enclosing.last().is_none_or(|outer| end <= *outer) {
                enclosing.push(end);
            } else {
                row = match extra_rows.peek() {
                    Some(&Reverse((free_from, row))) if free_from <= start => {
                        extra_rows.pop();
                        row
                    }
                    _ => self.new_row(side, &name)?,
                };
                extra_rows.push(Reverse((end, row)));
            }
            self.bar(side, row, bar)?;
            placed.push(PlacedBar { bar, row });
        }
        Ok(placed)
    }

    fn bar(&mut self, side: Side, row: u64, bar: Bar<'_>) -> io::Result<()> {
        let category = match (side, &bar.label.track) {
            (Side::Device, _) => "device",
            (Side::Host, Some(_)) => "queue",
            (Side::Host, None) => "host",
        };
        let so_far = || bar.label.arguments_so_far();
        let given = bar.span.map_or_else(so_far, |span| span.ending.arguments.clone());
        let mut arguments: Map<_, _> =
            given.iter().map(|(key, value)| (key.into(), value.into())).collect();
        if bar.span.is_none() {
            arguments.insert("unfinished".into(), true.into());
        }
        if let Some(span) = bar.span.filter(|_| side == Side::Device) {
            let times = [
                ("start_uncertainty_us", span.start_uncertainty()),
                ("host_bound_us", span.host_bound.filter(|time| !time.is_zero())),
            ];
            arguments.extend(
                times
                    .into_iter()
                    .filter_map(|(key, time)| Some((key.into(), micros(time?).into()))),
            );
        }
        self.file.bar(BarEvent {
            ph: "X",
            name: &bar.label.name,
            cat: category,
            pid: side as u64,
            tid: row,
            ts: self.timestamp(bar.start),
            dur: micros(bar.end - bar.start),
            args: arguments,
        })
    }

    fn arrows(&mut self, bars: &[PlacedBar<'_>]) -> io::Result<()> {
        let finished = || bars.iter().filter_map(|placed| Some((placed.bar.span?, placed)));
        let by_id: HashMap<_, _> = finished().map(|(span, placed)| (span.id, placed)).collect();
        let waits = finished()
            .flat_map(|(span, to)| span.ending.causes.iter().map(move |cause| (cause, to)));
        for (id, (cause, to)) in waits.enumerate() {
            let Some(from) = by_id.get(cause) else { continue };
            // An arrow binds to the bar around it, and must not point backwards.
            let leaves = from.bar.end.min(to.bar.start).saturating_sub(Duration::from_nanos(2));
            for (phase, row, time) in
                [("s", from.row, leaves.max(from.bar.start)), ("f", to.row, to.bar.start)]
            {
                self.file.event(json!({
                    "ph": phase, "bp": "e", "id": id, "cat": "wait", "name": "wait",
                    "pid": Side::Device as u64, "tid": row, "ts": self.timestamp(time),
                }))?;
            }
        }
        Ok(())
    }
}
