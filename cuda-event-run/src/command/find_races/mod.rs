//! `cuda-event find-races`: runs a program with delays until it fails, and finds which delay did it.

mod quoting;
mod runner;

mod narrowing;

mod session;

pub use session::{Options, main};
