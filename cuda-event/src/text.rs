//! Users' text: cut to a limit when it is kept, and escaped when it is shown.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

const MAX_TEXT_BYTES: usize = 256;

/// Cuts text to its limit, between characters.
pub(crate) fn clip(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.len() <= MAX_TEXT_BYTES { text } else { format_clipped(&text).into() }
}

/// Formats no more of a value than will be kept.
pub fn format_clipped(value: &dyn Display) -> String {
    format_within(value, MAX_TEXT_BYTES).unwrap_or_else(|clipped| clipped)
}

/// Formats a value. If it needs more than `room` bytes, the error holds the part that fits.
pub fn format_within(value: &dyn Display, room: usize) -> Result<String, String> {
    let mut clipped = ClippedText { text: String::new(), room };
    match write!(clipped, "{value}") {
        Ok(()) => Ok(clipped.text),
        Err(_) => Err(clipped.text),
    }
}

struct ClippedText {
    text: String,
    room: usize,
}

impl Write for ClippedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = text.len().min(self.room - self.text.len());
        let fitting = (0..=room).rev().find_map(|end| text.get(..end)).unwrap_or_default();
        self.text.push_str(fitting);
        if fitting.len() == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Shows a name, escaping what would move the cursor, break the line or turn the text around.
pub struct Plain<'a>(pub &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            let steers = matches!(
                character,
                '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
            );
            if steers || character.is_control() {
                write!(f, "{}", character.escape_default())
            } else {
                f.write_char(character)
            }
        })
    }
}
