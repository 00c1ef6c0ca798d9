//! The first stage, on the launching thread: scopes record boundaries.

mod host_scope;
mod host_side;
mod pending_ends;
mod scope;
mod scope_end;
mod track;
mod track_state;

pub use host_scope::HostScope;
pub use pending_ends::pending_ends;
pub use scope::Scope;
pub use scope_end::ScopeEnd;
pub use track::Track;
