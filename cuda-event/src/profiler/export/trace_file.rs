//! A file of Chrome trace JSON, into which each process's events are written as they are made.

use serde::Serialize;
use serde_json::{Map, Value, json};
use std::io::{self, BufWriter, Write};
use std::time::Duration;

/// The event for one bar. Nearly all events are these, and a `Value` takes several times as long.
#[derive(Serialize)]
pub(super) struct BarEvent<'a> {
    pub args: Map<String, Value>,
    pub cat: &'a str,
    pub dur: f64,
    pub name: &'a str,
    pub ph: &'a str,
    pub pid: u64,
    pub tid: u64,
    pub ts: f64,
}

/// Events come with the ids and times that they would have alone, and are moved to fit the file.
pub(super) struct TraceFile<W: Write> {
    output: BufWriter<W>,
    /// The Unix time from which the file's times count.
    base: Duration,
    separator: &'static str,
    process_name: Option<String>,
    /// These are added to the current process's times and ids.
    delay: Duration,
    first_id: u64,
    last_id: u64,
}

impl<W: Write> TraceFile<W> {
    pub fn start(output: W, base: Duration, first_id: u64) -> io::Result<Self> {
        let mut output = BufWriter::new(output);
        write!(output, "{{\"traceEvents\":[")?;
        let (process_name, delay) = Default::default();
        Ok(Self { output, base, separator: "", process_name, delay, first_id, last_id: first_id })
    }

    /// `base` is the Unix time from which the process's own times count.
    pub fn start_process(&mut self, name: Option<&str>, base: Duration) {
        self.process_name = name.map(String::from);
        self.delay = base - self.base;
        self.first_id = self.last_id;
    }

    pub fn event(&mut self, mut event: Value) -> io::Result<()> {
        for (key, offset) in
            [("pid", self.first_id), ("tid", self.first_id), ("id", self.first_id << 22)]
        {
            if let Some(own) = event[key].as_u64() {
                event[key] = own.saturating_add(offset).into();
            }
        }
        self.last_id =
            event["pid"].as_u64().max(event["tid"].as_u64()).unwrap_or(0).max(self.last_id);
        if let Some(time) = event["ts"].as_f64() {
            event["ts"] = (time + micros(self.delay)).into();
        }
        let is_title = event["ph"] == "M" && event["name"] == "process_name";
        if let Some(process) = self.process_name.as_ref().filter(|_| is_title) {
            let side = event["args"]["name"].as_str().unwrap_or_default();
            event["args"] = json!({"name": format!("{process}: {side}")});
        }
        self.write(&event)
    }

    /// The bar's row must have been named by an earlier event.
    pub fn bar(&mut self, bar: BarEvent<'_>) -> io::Result<()> {
        let [pid, tid] = [bar.pid, bar.tid].map(|own| own.saturating_add(self.first_id));
        self.write(&BarEvent { pid, tid, ts: bar.ts + micros(self.delay), ..bar })
    }

    fn write(&mut self, event: &impl Serialize) -> io::Result<()> {
        writeln!(self.output, "{}", std::mem::replace(&mut self.separator, ","))?;
        Ok(serde_json::to_writer(&mut self.output, event)?)
    }

    pub fn end(mut self, notes: Value) -> io::Result<()> {
        let base = self.base.as_nanos();
        write!(self.output, "\n],\"displayTimeUnit\":\"ns\",\"baseTimeNanoseconds\":{base}")?;
        writeln!(self.output, ",\"otherData\":{notes}}}")?;
        self.output.flush()
    }
}

pub(super) fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
