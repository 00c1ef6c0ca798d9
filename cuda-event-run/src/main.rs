//! The file `cuda-event`, which is both the command and the library that it preloads.
//!
//! Keep all code out of here: rustc compiles a program's own crate in a way that a library cannot
//! use. `build.rs` links it, and `command/entry.rs` starts it.

#![no_main]

use cuda_event_run as _;
