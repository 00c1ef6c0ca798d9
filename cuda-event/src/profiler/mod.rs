//! Named scopes on many streams and threads, placed on the host's clock.
//!
//! The profiler is a pipeline, and data crosses it once, in one direction:
//!
//! | Stage | Runs on | Hands on |
//! | --- | --- | --- |
//! | `record` | the launching thread | a `Boundary` for each end of a scope |
//! | `inbox` | both sides | a batch of boundaries |
//! | `follow` | the collector, or whoever asks | `Findings`, with the new spans |
//! | `collect` | the collector | the `Store` |
//! | `report` | the caller, or a subscription's thread | a `Profile` or a `Stall` |
//! | `export`, `stored` | the caller | text, a trace or metrics; a form that loads again |
//!
//! All stages share the types in `model`. `handle` is the public `Profiler` that ties them together.

mod collect;
mod cuda;
mod export;
mod follow;
mod handle;
mod inbox;
mod model;
mod record;
mod report;
#[cfg(feature = "trace")]
mod stored;

pub use handle::Profiler;
pub use model::{Running, ScopeThread, Span, Summary};
pub use record::{HostScope, Scope, ScopeEnd, Track};
pub use report::{Profile, Stall, StallCause, StallWatch, Subscription, summary_alone};
