//! What we keep of a code object. It is copied through the kernel, since it may be freed meanwhile.

use super::chain::Link;
use super::interpreter::Interpreter;
use super::layout::{Layout, ObjectLayout};
use super::line_table::LineTable;
use super::memory::{WORD, copy, copy_word, int_in, word_in};
use super::paths;
use super::stack::Frame;
use std::fmt::Write;
use std::sync::Arc;

/// Longer names lose their start. It is the end of a path that tells most.
const MAX_CHARACTERS: usize = 1024;
/// This is enough for a function of about a million lines. Lines beyond it are not known.
const MAX_TABLE_BYTES: usize = 16 << 20;

pub struct Code {
    path: Arc<str>,
    function: Arc<str>,
    lines: LineTable,
}

impl Code {
    /// Returns `None` if no code object is there.
    pub fn read(interpreter: &Interpreter, address: usize) -> Option<Self> {
        let Layout { code, object, .. } = &interpreter.layout;
        let last_field = code.path.max(code.name).max(code.first_line).max(code.line_table);
        let fields = copy(address, last_field + WORD)?;
        word_in(&fields, object.kind).filter(|kind| *kind == interpreter.code_type)?;
        let table = read_bytes(object, word_in(&fields, code.line_table)?)?;
        Some(Self {
            path: paths::from_start_folder(&read_text(object, word_in(&fields, code.path)?)?)
                .into(),
            function: read_text(object, word_in(&fields, code.name)?)?.into(),
            lines: LineTable::decode(code.format, &table, int_in(&fields, code.first_line)?),
        })
    }

    /// Returns `None` if the instruction has no line. That is so of a frame that has not started,
    /// and of those that the interpreter adds for its own ends.
    pub fn frame(&self, layout: &Layout, link: &Link) -> Option<Frame> {
        let offset = link.instruction.checked_sub(bytecode_of(layout, link)?)?;
        let line = self.lines.line_at(offset)?;
        Some(Frame { path: self.path.clone(), line, function: self.function.clone() })
    }

    pub fn heap_bytes(&self) -> usize {
        self.path.len() + self.function.len() + self.lines.heap_bytes()
    }
}

fn bytecode_of(layout: &Layout, link: &Link) -> Option<usize> {
    match layout.code.copies {
        Some(copies) if link.copy != 0 => {
            // The array starts with its length.
            let array = copy_word(link.code + copies)?;
            copy_word(array.wrapping_add(link.copy.wrapping_add(1).wrapping_mul(WORD)))
        }
        _ => Some(layout.code.bytecode.map_or(0, |offset| link.code + offset)),
    }
}

fn read_bytes(layout: &ObjectLayout, address: usize) -> Option<Vec<u8>> {
    let length = copy_word(address.checked_add(layout.bytes_length)?)?;
    copy(address + layout.bytes_data, length.min(MAX_TABLE_BYTES))
}

/// A surrogate, which stands for a byte of a path that is not UTF-8, is spelt as Python spells it.
fn read_text(layout: &ObjectLayout, address: usize) -> Option<String> {
    let header = copy(address, layout.ascii_data)?;
    let state = int_in(&header, layout.text_state)? >> layout.text_width_bit;
    let width = Some(state as usize & 7).filter(|width| matches!(width, 1 | 2 | 4))?;
    let (is_inline, is_ascii) = (state & 8 != 0, state & 16 != 0);
    let data = match (is_inline, is_ascii) {
        (true, true) => address + layout.ascii_data,
        (true, false) => address + layout.other_text_data,
        (false, _) => copy_word(address + layout.other_text_data)?,
    };
    let length = word_in(&header, layout.text_length)?;
    let skipped = length.saturating_sub(MAX_CHARACTERS);
    let bytes = copy(data.checked_add(skipped.checked_mul(width)?)?, (length - skipped) * width)?;
    let mut text = String::from(if skipped > 0 { "..." } else { "" });
    for unit in bytes.chunks_exact(width) {
        let number = unit.iter().rev().fold(0, |number, byte| number << 8 | u32::from(*byte));
        match char::from_u32(number) {
            Some(character) => text.push(character),
            None => write!(text, "\\u{number:04x}").ok()?,
        }
    }
    Some(text)
}
