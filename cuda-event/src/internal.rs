//! What this project's other crates need from this one. It is not part of the API, and may change
//! in any release, since those crates are built from the same source tree.

pub use crate::stall::{Report, Watch};
