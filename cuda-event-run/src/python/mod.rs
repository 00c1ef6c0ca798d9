//! Reads the frames of the CPython interpreter in this process, without the GIL.
//!
//! A stack is first read as a `chain` of bare addresses, which is quick. Only a chain that is new is
//! turned into text. That text stays right until one of its code objects is freed, which
//! `lifetimes` tells us. No pointer of Python's is trusted: `memory` has the ways to follow one.
//!
//! A module imports only those above it in this list.

mod paths;
mod stack;

mod line_table;
mod memory;
mod symbols;

mod layout;
mod lifetimes;

mod interpreter;

mod chain;
mod code;

mod known_stacks;

mod own_stack;
mod thread_list;
mod thread_reader;

pub use own_stack::OwnStack;
pub use paths::{library_name, start_folder};
pub use stack::{Frame, Stack};
pub use thread_reader::ThreadReader;
