//! A scope that has become part of a graph.

use super::label::{Ending, Label};
use crate::profiler::cuda::Site;
use std::sync::Arc;

/// The scopes of one track in one capture, which a replay runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sequence {
    pub track: usize,
    pub capture: u64,
}

pub struct CapturedScope {
    pub label: Arc<Label>,
    pub ending: Ending,
    pub site: Site,
    /// The scope whose end's kernel is also this one's start, since nothing lay between them.
    pub starts_at_end_of: Option<Site>,
    pub sequence: Sequence,
    /// An id that was taken at its end. With its label's, it orders a sequence's starts and ends.
    pub end_order: u64,
    /// The runs that have become spans or been counted as dropped, by the device's numbering.
    pub counted_runs: u32,
}
