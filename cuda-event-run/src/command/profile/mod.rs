//! The half of `cuda-event profile` that stays outside the program, and reports on it.
//!
//! A program can end in many ways that let it print nothing, and a job has many processes. So this
//! subcommand stays as the program's `parent`, and reads what the processes have saved.

mod flame;
mod folder;
mod job;
mod parent;
mod rows;
mod screen;
mod subcommand;

pub use subcommand::{ProfileOptions, run};
