//! The one way from `timing` to the back ends.
//!
//! A back end implements the traits of [`contract`] in its own `timing` module, and is listed in
//! `dispatch`, which gives `timing` one type for the queues of all back ends, and one for stamps.

pub(crate) mod contract;
mod dispatch;

pub(crate) use dispatch::{AsTarget, OwnedTarget, Stamp, Target, mixed_back_ends};
