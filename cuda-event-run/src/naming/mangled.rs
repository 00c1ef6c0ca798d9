//! Reads a mangled C++ name, in bounded time.

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt::{self, Write};

/// CUTLASS's names have a few thousand bytes.
const MAX_MANGLED_BYTES: usize = 8 << 10;
/// A name can refer to its own parts, so that its text grows exponentially. What tells kernels
/// apart comes well before this.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// The demangler's time doubles with each nested `new` or `delete`, which are mangled so.
const COSTLY_OPERATORS: [&str; 4] = ["nw", "na", "dl", "da"];
const MAX_COSTLY_OPERATORS: usize = 12;

/// Returns a kernel's qualified name and template arguments, or `None` if it is not a C++ name.
pub fn demangle(raw: &str) -> Option<String> {
    // Otherwise a kernel with a C name such as `f` would be read as a type.
    let rest = raw.strip_prefix("_Z")?;
    in_full(raw).or_else(|| from_identifiers(rest))
}

fn in_full(raw: &str) -> Option<String> {
    let costly = COSTLY_OPERATORS.iter().map(|it| raw.matches(it).count()).sum::<usize>();
    if raw.len() > MAX_MANGLED_BYTES || costly > MAX_COSTLY_OPERATORS {
        return None;
    }
    let symbol = Symbol::new(raw).ok()?;
    let options = DemangleOptions::new().no_return_type().no_params();
    let mut text = Bounded { text: String::new(), is_full: false };
    (symbol.structured_demangle(&mut text, &options).is_ok() || text.is_full).then_some(text.text)
}

struct Bounded {
    text: String,
    is_full: bool,
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.is_full |= self.text.len() + part.len() > MAX_TEXT_BYTES;
        if self.is_full { Err(fmt::Error) } else { self.text.write_str(part) }
    }
}

/// Makes do with the identifiers, for a name that the demangler refuses or that was cut short.
/// Each has its length before it. Those up to the first other mark are the kernel's own name.
fn from_identifiers(mangled: &str) -> Option<String> {
    let mut rest = mangled.trim_start_matches(['N', 'L']);
    let name: Vec<&str> = std::iter::from_fn(|| take_identifier(&mut rest)).take(32).collect();
    let name = Some(name.join("::")).filter(|name| !name.is_empty())?;
    if !rest.starts_with('I') {
        return Some(name);
    }
    let mut arguments = String::new();
    while arguments.len() < MAX_TEXT_BYTES {
        let Some(start) = rest.find(|it: char| it.is_ascii_digit()) else { break };
        // A number after these is a value, or refers to an earlier part.
        let is_length = !rest[..start].ends_with(['S', 'T', 'i', 'j', 'b', 'l', 'm', 'n']);
        rest = &rest[start..];
        match is_length.then(|| take_identifier(&mut rest)).flatten() {
            Some(word) => {
                let is_namespace = rest.starts_with(|it: char| it.is_ascii_digit());
                arguments.extend([word, if is_namespace { "::" } else { ", " }]);
            }
            None => rest = rest.trim_start_matches(|it: char| it.is_ascii_digit()),
        }
    }
    Some(format!("{name}<{arguments}{{...}}>"))
}

fn take_identifier<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start_matches(|it: char| it.is_ascii_digit());
    let length = rest[..rest.len() - text.len()].parse().ok()?;
    let (identifier, after) = text.split_at_checked(length)?;
    (length > 1 && !identifier.starts_with("_E")).then(|| {
        *rest = after;
        identifier
    })
}
