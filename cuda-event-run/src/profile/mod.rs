//! The half of `cuda-event profile` that runs in the program.
//!
//! At random moments, the `sampler` asks what each device is `running`. If nothing, it reads where
//! the launching threads are, and keeps that as a `gap` until the next launch shows which of them the
//! device was waiting for. The program's threads leave `notes` of launches and waits for it. What it
//! finds goes into a `recording`, which it saves for the command to read.
//!
//! A module imports only those above it in this list.

pub mod plan;
mod stack_tree;

pub mod recording;

mod running;

mod notes;

mod gap;
mod observer;

mod findings;

mod sampler;

pub use notes::is_sampling;
pub use observer::Observer;
pub use sampler::{THREAD_NAME, finish, start};
