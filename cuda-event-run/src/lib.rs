//! The `cuda-event` command, and the library that it puts between a program and the CUDA driver.
//!
//! The wrappers note each operation that the program queues, and record an event of ours after it.
//! So the `queues` say how far the device has got. A wait sleeps until those events have finished,
//! and the watchdog reports a thread that waits while none does.
//!
//! A module imports only those above it in this list.

mod cancellation;
mod output;
mod own_file;
mod settings;
mod sync;

mod python;

mod naming;

mod fault_kinds;
mod state;

mod wording;

mod driver;

mod queues;

mod races;

mod ranks;
mod waits;

mod watchdog;

mod profile;

mod process;

mod call;

mod entry_points;

mod inject;

mod command;
