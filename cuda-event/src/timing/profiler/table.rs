//! The summary as text.

use super::Profile;
use std::fmt;

impl fmt::Display for Profile {
    // The name comes last, so that no width of character can bend the columns.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:6} {:>8}", "on", "count")?;
        ["total", "mean", "min", "max"].iter().try_for_each(|title| write!(f, " {title:>10}"))?;
        f.write_str("  name")?;
        for row in self.summary() {
            write!(
                f,
                "\n{:6} {:>8}",
                if row.on_device() { "device" } else { "host" },
                row.count()
            )?;
            for time in [row.total(), row.mean(), row.min(), row.max()] {
                write!(f, " {time:>10.2?}")?;
            }
            f.write_str("  ")?;
            row.name().chars().try_for_each(|character| write_plain(f, character))?;
        }
        let notes = [
            (self.dropped(), "dropped from the timeline"),
            (self.unsummarised(), "left out of this table"),
            (self.pending() as u64, "still running"),
        ];
        let mut notes = notes.into_iter().filter(|(count, _)| *count > 0);
        notes.try_for_each(|(count, what)| write!(f, "\nscopes {what}: {count}"))
    }
}

/// Escapes what would move the cursor, break the line or turn the text around.
fn write_plain(f: &mut fmt::Formatter<'_>, character: char) -> fmt::Result {
    let steers = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if steers || character.is_control() {
        write!(f, "{}", character.escape_default())
    } else {
        write!(f, "{character}")
    }
}
