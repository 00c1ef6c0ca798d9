//! Writes a command so that a shell reads it back, on one line.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

pub fn quoted(word: &OsStr) -> String {
    let is_bare = |it: char| it.is_ascii_alphanumeric() || "%+,-./:=@_".contains(it);
    match word.to_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_bare) => text.into(),
        Some(text) if !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}
