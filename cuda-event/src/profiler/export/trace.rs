//! Chrome trace JSON, which Perfetto opens.

use crate::os::lock::unpoisoned;
use crate::profiler::model::{Label, Span};
use crate::profiler::report::Profile;
use crate::text::format_clipped;
use serde_json::{Map, Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::time::{Duration, UNIX_EPOCH};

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
    /// Names this process in its trace, such as "rank 3". It also gives the trace ids of its own,
    /// so that the events of several processes can be joined in one file.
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
        let wall_clock = self.wall_clock_epoch.duration_since(UNIX_EPOCH).unwrap_or_default();
        let base = Duration::from_secs(wall_clock.as_secs() / BASE_STEP * BASE_STEP);
        let first_id = self.process_name.as_deref().map_or(0, first_id_for);
        let mut trace =
            Trace { output: BufWriter::new(output), epoch: wall_clock - base, first_id, rows: 0 };
        let [device, host] = [(Side::Device, "Device"), (Side::Host, "Host")].map(|(side, title)| {
            let name = self.process_name.as_ref().map_or(title.into(), |name| format!("{name}: {title}"));
            json!({"ph": "M", "name": "process_name", "pid": trace.pid(side), "args": {"name": name}})
        });
        write!(trace.output, "{{\"traceEvents\":[\n{device},\n{host}")?;

        let mut on_device = Vec::new();
        for (RowId { side, .. }, row) in self.trace_rows() {
            let placed = trace.row(side, row)?;
            if side == Side::Device {
                on_device.extend(placed);
            }
        }
        trace.arrows(&on_device)?;
        let notes = json!({"dropped": self.dropped, "pending": self.pending});
        let base = base.as_nanos();
        write!(trace.output, "\n],\"displayTimeUnit\":\"ns\",\"baseTimeNanoseconds\":{base}")?;
        writeln!(trace.output, ",\"otherData\":{notes}}}")?;
        trace.output.flush()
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
            let index = *threads.entry(thread.id()).or_insert(next);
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

/// Viewers take ids as 31-bit numbers, and this leaves room above for the rows'.
fn first_id_for(process_name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (process_name, std::process::id()).hash(&mut hasher);
    hasher.finish() >> 34
}

struct Trace<W: Write> {
    output: BufWriter<W>,
    /// The profile's epoch, since the trace's base time.
    epoch: Duration,
    first_id: u64,
    rows: u64,
}

impl<W: Write> Trace<W> {
    fn event(&mut self, event: Value) -> io::Result<()> {
        write!(self.output, ",\n{event}")
    }

    fn pid(&self, side: Side) -> u64 {
        self.first_id + side as u64
    }

    fn timestamp(&self, time: Duration) -> f64 {
        micros(self.epoch.saturating_add(time))
    }

    fn new_row(&mut self, side: Side, name: &str) -> io::Result<u64> {
        // Viewers take a thread with its process's number for that process's main thread.
        self.rows += 1;
        let pid = self.pid(side);
        let row = self.pid(Side::Host) + self.rows;
        self.event(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": row, "args": {"name": name}}))?;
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
        let so_far = || unpoisoned(bar.label.arguments.lock()).clone();
        let given = bar.span.map_or_else(so_far, |span| span.ending.arguments.clone());
        let mut arguments: Map<_, _> =
            given.iter().map(|(key, value)| (key.into(), value.into())).collect();
        if bar.span.is_none() {
            arguments.insert("unfinished".into(), true.into());
        }
        if let Some(error) =
            bar.span.and_then(Span::start_uncertainty).filter(|_| side == Side::Device)
        {
            arguments.insert("start_uncertainty_us".into(), micros(error).into());
        }
        self.event(json!({
            "ph": "X", "name": bar.label.name, "cat": category, "pid": self.pid(side), "tid": row,
            "ts": self.timestamp(bar.start), "dur": micros(bar.end - bar.start), "args": arguments,
        }))
    }

    fn arrows(&mut self, bars: &[PlacedBar<'_>]) -> io::Result<()> {
        let finished = || bars.iter().filter_map(|placed| Some((placed.bar.span?, placed)));
        let by_id: HashMap<_, _> = finished().map(|(span, placed)| (span.id, placed)).collect();
        let waits = finished()
            .flat_map(|(span, to)| span.ending.causes.iter().map(move |cause| (cause, to)));
        for (id, (cause, to)) in (self.first_id << 22..).zip(waits) {
            let Some(from) = by_id.get(cause) else { continue };
            // An arrow binds to the bar around it, and must not point backwards.
            let leaves = from.bar.end.min(to.bar.start).saturating_sub(Duration::from_nanos(2));
            for (phase, row, time) in
                [("s", from.row, leaves.max(from.bar.start)), ("f", to.row, to.bar.start)]
            {
                self.event(json!({
                    "ph": phase, "bp": "e", "id": id, "cat": "wait", "name": "wait",
                    "pid": self.pid(Side::Device), "tid": row, "ts": self.timestamp(time),
                }))?;
            }
        }
        Ok(())
    }
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
