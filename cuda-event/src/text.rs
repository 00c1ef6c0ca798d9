//! Users' text: cut to a limit when it is kept, and escaped when it is shown.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

const MAX_TEXT_BYTES: usize = 256;

/// Cuts a name to its limit. A long one ends with a hash of the whole, since the names of C++
/// kernels often differ only near their ends.
pub(crate) fn clip_name(name: Cow<'_, str>) -> Cow<'_, str> {
    if name.len() <= MAX_TEXT_BYTES {
        return name;
    }
    let hash = format!("...#{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&name));
    ending_with(&name, &hash).into()
}

/// Formats no more of a value than will be kept. One that is cut ends with dots.
pub fn format_clipped(value: &dyn Display) -> String {
    format_within(value, MAX_TEXT_BYTES).unwrap_or_else(|part| ending_with(&part, "..."))
}

/// Returns as much of `text` as fits the limit with `end` after it.
fn ending_with(text: &str, end: &str) -> String {
    format_within(&text, MAX_TEXT_BYTES - end.len()).unwrap_or_else(|part| part) + end
}

/// Formats a value. If it needs more than `room` bytes, it is cut there and ends with dots.
pub fn shortened(value: &dyn Display, room: usize) -> String {
    format_within(value, room).unwrap_or_else(|part| part + "...")
}

/// Formats a value. If it needs more than `room` bytes, the error holds the part that fits.
fn format_within(value: &dyn Display, room: usize) -> Result<String, String> {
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
#[derive(Debug)]
#[allow(clippy::exhaustive_structs)]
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

#[test]
fn long_names_that_differ_only_at_their_ends_stay_apart() {
    let [one, same, other] = ["a", "a", "b"].map(|end| clip_name(("é".repeat(300) + end).into()));
    assert!(one == same && one != other && one.len() <= MAX_TEXT_BYTES);
}
