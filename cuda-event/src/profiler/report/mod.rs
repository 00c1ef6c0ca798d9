//! The fifth stage: gives users profiles, batches of spans, and reports of stalls.

mod profile;
mod stall;
mod stall_search;
mod stream_asker;
mod subscription;
mod suspect;
pub mod watchdog;
mod wording;

#[cfg(feature = "trace")]
pub(crate) use profile::FirstFormat;
pub use profile::{Profile, summary_alone};
pub use stall::{Stall, StallCause, StallWatch};
pub(crate) use stall_search::StallSearch;
pub use subscription::Subscription;
