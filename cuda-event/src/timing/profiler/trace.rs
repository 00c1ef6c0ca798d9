//! Chrome trace JSON, which Perfetto opens.

use super::{Profile, Span};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::io::{self, BufWriter, Write};
use std::time::Duration;

const DEVICE: u32 = 1;
const HOST: u32 = 2;

/// A bar in the trace. A device scope has two: its work, and the host's queuing of it.
struct Bar<'a> {
    span: &'a Span,
    start: Duration,
    end: Duration,
}

/// Where an arrow can attach.
#[derive(Clone, Copy)]
struct Placed {
    row: usize,
    start: Duration,
    end: Duration,
}

impl Profile {
    /// Writes Chrome trace JSON, for Perfetto: a row for each track and thread, and an arrow for
    /// each [`wait_for`](crate::Track::wait_for).
    ///
    /// Scopes that overlap without nesting go on extra rows of the same name.
    pub fn write_chrome_trace(&self, output: impl Write) -> io::Result<()> {
        let mut trace = Trace { output: BufWriter::new(output), rows: 0 };
        let name = |pid, name| json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}});
        write!(trace.output, "{{\"traceEvents\":[\n{}", name(DEVICE, "Device"))?;
        trace.event(name(HOST, "Host"))?;

        let (mut sources, mut waits) = (HashMap::new(), Vec::new());
        for ((process, _), (name, bars)) in self.bars_by_row() {
            for (span, placed) in trace.row(process, &name, bars)? {
                if process == DEVICE {
                    sources.extend(span.id.map(|id| (id, placed)));
                    waits.extend(span.causes.iter().map(|cause| (*cause, placed)));
                }
            }
        }
        for (id, (cause, to)) in waits.into_iter().enumerate() {
            let Some(from) = sources.get(&cause) else { continue };
            // An arrow binds to the bar around it, and must not point backwards.
            let leaves =
                from.end.min(to.start).saturating_sub(Duration::from_nanos(1)).max(from.start);
            for (phase, row, time) in [("s", from.row, leaves), ("f", to.row, to.start)] {
                trace.event(json!({
                    "ph": phase, "bp": "e", "id": id, "cat": "wait", "name": "wait",
                    "pid": DEVICE, "tid": row, "ts": micros(time),
                }))?;
            }
        }
        let (dropped, pending) = (self.dropped, self.pending);
        let notes = json!({"dropped": dropped, "pending": pending});
        writeln!(trace.output, "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{notes}}}")?;
        trace.output.flush()
    }

    fn bars_by_row(&self) -> BTreeMap<(u32, usize), (String, Vec<Bar<'_>>)> {
        let (mut rows, mut threads) = (BTreeMap::new(), HashMap::new());
        for span in &self.spans {
            let next = threads.len();
            let thread = *threads.entry(span.thread.id()).or_insert(next);
            let name =
                || span.thread.name().map_or_else(|| format!("thread {thread}"), String::from);
            let (_, bars) = rows.entry((HOST, thread)).or_insert_with(|| (name(), Vec::new()));
            bars.push(Bar {
                span,
                start: span.host_start,
                end: span.host_start + span.host_duration,
            });
            if let Some((index, name)) = &span.track {
                let (_, bars) =
                    rows.entry((DEVICE, *index)).or_insert_with(|| (name.to_string(), Vec::new()));
                bars.push(Bar { span, start: span.start, end: span.start + span.duration });
            }
        }
        rows
    }
}

struct Trace<W: Write> {
    output: BufWriter<W>,
    rows: usize,
}

impl<W: Write> Trace<W> {
    fn event(&mut self, event: Value) -> io::Result<()> {
        write!(self.output, ",\n{event}")
    }

    fn new_row(&mut self, process: u32, name: &str) -> io::Result<usize> {
        // Viewers take a thread with its process's number for that process's main thread.
        let row = self.rows + HOST as usize + 1;
        self.rows += 1;
        self.event(json!({"ph": "M", "name": "thread_name", "pid": process, "tid": row, "args": {"name": name}}))?;
        Ok(row)
    }

    /// Viewers lose a bar that overlaps another on its row without being inside it.
    fn row<'a>(
        &mut self,
        process: u32,
        name: &str,
        mut bars: Vec<Bar<'a>>,
    ) -> io::Result<Vec<(&'a Span, Placed)>> {
        bars.sort_by_key(|bar| (bar.start, Reverse(bar.end)));
        let main_row = self.new_row(process, name)?;
        let (mut enclosing, mut extra_rows, mut placed) =
            (Vec::new(), BinaryHeap::new(), Vec::new());
        for Bar { span, start, end } in bars {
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
                    _ => self.new_row(process, name)?,
                };
                extra_rows.push(Reverse((end, row)));
            }
            let category = match (process, &span.track) {
                (DEVICE, _) => "device",
                (_, Some(_)) => "queue",
                _ => "host",
            };
            self.event(json!({
                "ph": "X", "name": span.name(), "cat": category, "pid": process, "tid": row,
                "ts": micros(start), "dur": micros(end - start),
            }))?;
            placed.push((span, Placed { row, start, end }));
        }
        Ok(placed)
    }
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
