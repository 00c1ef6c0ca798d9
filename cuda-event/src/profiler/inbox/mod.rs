//! The second stage: boundaries and host spans wait here until a round of collection takes them.

mod activity;
mod boundaries;
mod host_scopes;
mod unrecorded_ends;

pub use activity::Activity;
pub use boundaries::{Boundary, BoundaryInbox, BoundaryKind};
pub use host_scopes::{HostBatch, HostInbox, OpenHostScope};
pub use unrecorded_ends::UnrecordedEnds;
