//! The text of a report.

use crate::text::{Plain, shortened};
use std::fmt::{self, Display};
use std::io::Write;

const MAX_HEADLINE_BYTES: usize = 1200;
const MAX_ITEM_BYTES: usize = 400;
const MAX_ITEMS: usize = 8;
/// No item is added past this size. That leaves room for the longest, for counting the rest, and for
/// a last line.
const FULL_BYTES: usize = 7000;

/// A headline and some lists, in under 8 KB. Names cannot break its lines or steer a terminal.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report(String);

impl Report {
    /// Starts a report that is not this process's own.
    pub fn new(headline: &dyn Display) -> Self {
        Self(line(headline, MAX_HEADLINE_BYTES))
    }

    /// Adds a list, unless it is empty. Its first eight items are shown, and the rest are counted.
    pub fn list(mut self, title: &str, items: impl IntoIterator<Item: Display>) -> Self {
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() || self.0.len() >= FULL_BYTES {
            return self;
        }
        self.0 += &format!("\n  {}:", line(&title, MAX_ITEM_BYTES));
        for _ in 0..MAX_ITEMS {
            if let Some(item) = items.next_if(|_| self.0.len() < FULL_BYTES) {
                self.0 += &format!("\n    {}", line(&item, MAX_ITEM_BYTES));
            }
        }
        if let more @ 1.. = items.count() {
            self.0 += &format!("\n    and {more} more");
        }
        self
    }

    /// Adds as many of the lines as there is room for.
    pub fn lines(self, lines: impl IntoIterator<Item: Display>) -> Self {
        let add = |report: Self, text| {
            if report.0.len() < FULL_BYTES { report.end_with(text) } else { report }
        };
        lines.into_iter().fold(self, add)
    }

    /// Adds a line that is not indented, if there is room.
    pub fn heading(mut self, text: impl Display) -> Self {
        if self.0.len() < FULL_BYTES {
            self.0 += &format!("\n{}", line(&text, MAX_ITEM_BYTES));
        }
        self
    }

    /// Adds a last line, for which there is always room.
    pub fn end_with(mut self, text: impl Display) -> Self {
        self.0 += &format!("\n  {}", line(&text, MAX_ITEM_BYTES));
        self
    }

    /// Writes it to standard error in one piece, so that other ranks' lines do not split it.
    pub fn print(&self) {
        // There is nowhere else to tell of a failure.
        let _ = std::io::stderr().write_all(format!("{self}\n").as_bytes());
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn line(text: &dyn Display, room: usize) -> String {
    shortened(&Plain(&shortened(text, room)), room)
}

#[test]
fn a_report_stays_small_and_keeps_its_lines_whatever_the_names() {
    let name = "\u{1b}[2J\né".repeat(10_000);
    let names = || std::iter::repeat_n(&name, 10_000);
    let report = (0..50).fold(Report::new(&name), |report, _| report.list(&name, names()));
    let text = report.to_string();
    assert!(text.len() < 8000 && !text.contains('\u{1b}'), "{} bytes", text.len());
    assert!(text.lines().skip(1).all(|line| line.starts_with("  ")));
    assert!(text.contains("\n    and 9992 more"));
}
