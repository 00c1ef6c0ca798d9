//! The entry points that the program finds in place of the driver's.

#![allow(non_snake_case, clippy::too_many_arguments)]

#[macro_use]
mod macros;
mod look_up;
mod table;
