//! The last stage: writes finished results in formats that other tools read.

#[cfg(feature = "metrics")]
pub mod metrics;
mod numbered;
mod table;
#[cfg(feature = "trace")]
mod trace;
#[cfg(feature = "trace")]
mod trace_file;
mod tree;
#[cfg(test)]
mod tree_tests;
