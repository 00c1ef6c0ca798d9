//! A measurement as text.

use super::measurement::{Measurement, Method};
use super::noise::Stop;
use std::fmt;
use std::time::Duration;

/// The gap between launches, about a microsecond, is 5% or more of work as short as this.
const SHORT_FOR_A_STREAM: Duration = Duration::from_micros(25);

impl Measurement {
    fn would_gain_from_a_graph(&self) -> bool {
        let is_possible = self.baseline.has_graphs && self.method() == Method::Held;
        let is_plain = self.repeats() == 1 && !self.looks_empty();
        is_possible && is_plain && self.median() < SHORT_FOR_A_STREAM
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let median = self.median();
        let min = self.min();
        let p95 = self.percentile(95.0);
        let under = if self.bound().is_some() { "at most " } else { "" };
        let cache = if self.is_cold() { "cold" } else { "warm" };
        write!(f, "{under}{median:.2?} {cache} ")?;
        write!(f, "(min {min:.2?}, p95 {p95:.2?}, noise {:.2}%)", self.noise() * 100.0)?;
        if let Some(rate) = self.bytes_per_second() {
            write!(f, ", {:.2} GB/s", rate / 1e9)?;
        }
        match self.flops_per_second() {
            Some(rate @ 1e12..) => write!(f, ", {:.2} TFLOP/s", rate / 1e12)?,
            Some(rate) => write!(f, ", {:.2} GFLOP/s", rate / 1e9)?,
            None => {}
        }
        if let Some(rate) = self.items_per_second() {
            write!(f, ", {rate:.3e} items/s")?;
        }
        if self.is_cold() {
            write!(f, "; {:.2?} warm", self.warm_median())?;
        }
        write!(
            f,
            "; host {:.2?}; {} samples of {}",
            self.host_time(),
            self.samples(),
            self.batch()
        )?;
        if self.repeats() > 1 {
            write!(f, " × {}", self.repeats())?;
        }
        f.write_str(match self.method() {
            Method::Held => ", stream held",
            Method::Unheld => ", stream not held, so host delays are included",
            Method::Graph => ", as a graph",
        })?;
        if self.other_work.is_shared() {
            f.write_str(", on a shared device")?;
        }
        if self.stop() == Some(Stop::TimeLimit) {
            f.write_str(", stopped by the time limit")?;
        }
        if self.would_gain_from_a_graph() {
            f.write_str(
                "\nnote: about 1 µs of this is the gap between launches; the graph method leaves it out",
            )?;
        }
        self.warnings().iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}

impl fmt::Debug for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Measurement({self})")
    }
}
