//! The library that `cuda-event run` puts between a program and the CUDA driver.
//!
//! It has the driver's name, and wraps a few dozen entry points. Each wrapper makes the driver's own
//! call with the program's arguments, and returns its result. Before a call that would spin, it
//! polls at the library's cheap pace until that call will return at once. Around every call it takes
//! notes, from which a watchdog explains a hang.

mod call;
mod driver;
mod entry_points;
mod notes;
mod process;
pub mod settings;
mod target;
mod waits;
mod watchdog;
