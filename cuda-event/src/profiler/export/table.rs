//! The summary as text.

use crate::profiler::model::Span;
use crate::profiler::report::Profile;
use crate::text::Plain;
use std::fmt;

impl fmt::Display for Profile {
    // The name comes last, so that no width of character can bend the columns.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:6} {:>8}", "on", "count")?;
        ["total", "mean", "min", "p50", "p99", "max"]
            .iter()
            .try_for_each(|title| write!(f, " {title:>10}"))?;
        f.write_str("  name")?;
        for row in self.summary() {
            write!(
                f,
                "\n{:6} {:>8}",
                if row.on_device() { "device" } else { "host" },
                row.count()
            )?;
            let (p50, p99) = (row.percentile(50.0), row.percentile(99.0));
            for time in [row.total(), row.mean(), row.min(), p50, p99, row.max()] {
                write!(f, " {time:>10.2?}")?;
            }
            write!(f, "  {}", Plain(row.name()))?;
        }
        let stored_lines = self.first_format.iter().flat_map(|stored| &stored.lines);
        stored_lines.into_iter().try_for_each(|line| write!(f, "\n{}", Plain(line)))?;
        self.running().iter().try_for_each(|scope| write!(f, "\nrunning: {scope}"))?;
        if let Some(tick) = self.spans().iter().find_map(Span::duration_uncertainty) {
            write!(f, "\nscopes in graphs are timed in steps of {tick:.1?} on this device")?;
        }
        self.error().iter().try_for_each(|error| write!(f, "\nerror: {error}"))?;
        let notes = [
            (self.dropped(), "dropped from the timeline"),
            (self.unsummarised(), "left out of this table"),
            (self.pending() as u64, "still running"),
        ];
        let mut notes = notes.into_iter().filter(|(count, _)| *count > 0);
        notes.try_for_each(|(count, what)| write!(f, "\nscopes {what}: {count}"))
    }
}
