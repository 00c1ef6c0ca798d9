//! Where each version of CPython keeps what we read. All numbers are offsets in bytes.
//!
//! They are the same on x86-64 and aarch64. From 3.13 the interpreter publishes them itself.

use super::line_table::Format;
use super::memory::{self, WORD};
use super::symbols::Symbols;

#[derive(Clone, Copy)]
pub struct Layout {
    pub thread: ThreadLayout,
    pub frame: FrameLayout,
    pub runtime: RuntimeLayout,
    pub code: CodeLayout,
    pub object: ObjectLayout,
}

#[derive(Clone, Copy)]
pub struct RuntimeLayout {
    pub finalizing: usize,
    pub first_interpreter: usize,
    /// This and the next are in an interpreter's state.
    pub next_interpreter: usize,
    pub first_thread: usize,
}

#[derive(Clone, Copy)]
pub struct ThreadLayout {
    pub previous: usize,
    pub next: usize,
    pub pthread: usize,
    pub kernel_id: Option<usize>,
    pub top_frame: usize,
    /// If set, `top_frame` leads to a record on the C stack, which has the frame at this offset.
    pub top_frame_in_record: Option<usize>,
}

/// These are bytes so that the compiler knows that sums of them cannot overflow.
#[derive(Clone, Copy)]
pub struct FrameLayout {
    /// How much of a frame covers the fields below.
    pub length: u8,
    pub caller: u8,
    pub code: u8,
    pub instruction: u8,
    pub owner: u8,
    /// The index of the thread's own copy of the bytecode.
    pub copy: Option<u8>,
    /// In 3.10 a frame is an object. Its instruction is an index, and its owner is a pointer to its
    /// generator. Later, the instruction is an address, and the owner is a byte that gives a kind.
    pub is_object: bool,
}

#[derive(Clone, Copy)]
pub struct CodeLayout {
    pub path: usize,
    pub name: usize,
    pub first_line: usize,
    pub line_table: usize,
    pub format: Format,
    /// Where the bytecode starts, if it is part of the code object.
    pub bytecode: Option<usize>,
    /// The array of each thread's copy of the bytecode.
    pub copies: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct ObjectLayout {
    pub kind: usize,
    pub type_name: usize,
    pub bytes_length: usize,
    pub bytes_data: usize,
    pub text_length: usize,
    pub text_state: usize,
    /// Which bit of a string's state starts the width of its characters.
    pub text_width_bit: u32,
    pub ascii_data: usize,
    pub other_text_data: usize,
}

const V3_10: Layout = Layout {
    runtime: RuntimeLayout {
        finalizing: 16,
        first_interpreter: 32,
        next_interpreter: 0,
        first_thread: 8,
    },
    thread: ThreadLayout {
        previous: 0,
        next: 8,
        pthread: 176,
        kernel_id: None,
        top_frame: 24,
        top_frame_in_record: None,
    },
    frame: FrameLayout {
        length: 104,
        caller: 24,
        code: 32,
        instruction: 96,
        owner: 88,
        copy: None,
        is_object: true,
    },
    code: CodeLayout {
        path: 104,
        name: 112,
        first_line: 40,
        line_table: 120,
        format: Format::Pairs,
        bytecode: None,
        copies: None,
    },
    object: ObjectLayout {
        kind: 8,
        type_name: 24,
        bytes_length: 16,
        bytes_data: 32,
        text_length: 16,
        text_state: 32,
        text_width_bit: 2,
        ascii_data: 48,
        other_text_data: 72,
    },
};

const V3_11: Layout = Layout {
    runtime: RuntimeLayout {
        finalizing: 24,
        first_interpreter: 40,
        next_interpreter: 0,
        first_thread: 16,
    },
    thread: ThreadLayout {
        pthread: 152,
        kernel_id: Some(160),
        top_frame: 56,
        top_frame_in_record: Some(8),
        ..V3_10.thread
    },
    frame: FrameLayout {
        length: 72,
        caller: 48,
        code: 32,
        instruction: 56,
        owner: 69,
        copy: None,
        is_object: false,
    },
    code: CodeLayout {
        path: 112,
        name: 120,
        first_line: 72,
        line_table: 136,
        format: Format::Locations,
        bytecode: Some(184),
        copies: None,
    },
    object: V3_10.object,
};

const V3_12: Layout = Layout {
    runtime: RuntimeLayout { first_thread: 72, ..V3_11.runtime },
    thread: ThreadLayout {
        pthread: 136,
        kernel_id: Some(144),
        top_frame_in_record: Some(0),
        ..V3_11.thread
    },
    frame: FrameLayout { caller: 8, code: 0, owner: 70, ..V3_11.frame },
    code: CodeLayout { first_line: 68, bytecode: Some(192), ..V3_11.code },
    object: ObjectLayout { ascii_data: 40, other_text_data: 56, ..V3_11.object },
};

/// Which word of `_Py_DebugOffsets` starts each of its groups. A group's first word is a size.
struct Groups {
    thread: usize,
    frame: usize,
    code: usize,
    object: usize,
    bytes: usize,
    text: usize,
}

const GROUPS_3_13: Groups =
    Groups { thread: 19, frame: 28, code: 34, object: 44, bytes: 64, text: 67 };
const GROUPS_3_14: Groups =
    Groups { thread: 22, frame: 31, code: 39, object: 50, bytes: 74, text: 77 };

impl Layout {
    /// Returns `None` for a version that we do not know.
    pub fn of(symbols: &Symbols) -> Option<Self> {
        symbols.new_ref?;
        let Some(version) = symbols.version else { return Some(V3_10) };
        let version = memory::copy_word(version)?;
        // An alpha or a beta may have any layout.
        if version & 0xf0 < 0xc0 {
            return None;
        }
        match version >> 16 {
            0x30b => Some(V3_11),
            0x30c => Some(V3_12),
            0x30d => Self::published(symbols.runtime?, version, &GROUPS_3_13),
            0x30e => Self::published(symbols.runtime?, version, &GROUPS_3_14),
            _ => None,
        }
    }

    fn published(runtime: usize, version: usize, groups: &Groups) -> Option<Self> {
        let table = memory::copy(runtime, (groups.text + 4) * WORD)?;
        let word = |index| memory::word_in(&table, index * WORD);
        let field = |group, index| word(group + index).filter(|it| Some(*it) < word(group));
        if !table.starts_with(b"xdebugpy") || word(1)? != version {
            return None;
        }
        let is_3_14 = version >> 16 == 0x30e;
        let has_copies = is_3_14 && word(2)? != 0;
        let in_frame = |index| u8::try_from(field(groups.frame, index)?).ok();
        let ascii_data = word(groups.text + 3)?;
        Some(Self {
            runtime: RuntimeLayout {
                finalizing: field(3, 1)?,
                first_interpreter: field(3, 2)?,
                next_interpreter: field(6, 2)?,
                first_thread: field(6, 3)?,
            },
            thread: ThreadLayout {
                previous: field(groups.thread, 1)?,
                next: field(groups.thread, 2)?,
                top_frame: field(groups.thread, 4)?,
                pthread: field(groups.thread, 5)?,
                kernel_id: Some(field(groups.thread, 6)?),
                top_frame_in_record: None,
            },
            frame: FrameLayout {
                caller: in_frame(1)?,
                code: in_frame(2)?,
                instruction: in_frame(3)?,
                // The local variables start here.
                length: in_frame(4)?,
                owner: in_frame(5)?,
                copy: if has_copies { Some(in_frame(7)?) } else { None },
                is_object: false,
            },
            code: CodeLayout {
                path: field(groups.code, 1)?,
                name: field(groups.code, 2)?,
                line_table: field(groups.code, 4)?,
                first_line: field(groups.code, 5)?,
                bytecode: Some(field(groups.code, 9)?),
                copies: if has_copies { Some(field(groups.code, 10)?) } else { None },
                format: Format::Locations,
            },
            object: ObjectLayout {
                kind: field(groups.object, 1)?,
                // The group for types follows that for objects.
                type_name: field(groups.object + 2, 1)?,
                bytes_length: field(groups.bytes, 1)?,
                bytes_data: field(groups.bytes, 2)?,
                text_state: field(groups.text, 1)?,
                text_length: field(groups.text, 2)?,
                text_width_bit: if has_copies { 8 } else { 2 },
                ascii_data,
                other_text_data: ascii_data + 2 * WORD,
            },
        })
    }
}
