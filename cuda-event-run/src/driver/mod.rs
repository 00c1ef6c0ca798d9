//! The real driver, and the questions that we put to it.
//!
//! No question fails for a correct program, since compute-sanitizer would report the failure as
//! the program's own.

pub mod calls;
mod questions;
mod real;

pub use questions::*;
pub use real::Real;
pub(crate) use real::call_real;
