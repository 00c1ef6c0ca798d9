//! The examples' support code, as a crate. It stays beside them, so that those in the published
//! package build too.

#[path = "../../../cuda-event/examples/support/mod.rs"]
mod source;

pub use source::*;
