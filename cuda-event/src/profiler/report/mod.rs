//! The fifth stage: gives users profiles, batches of spans, and reports of stalls.

mod profile;
mod stall;
mod stall_search;
mod stream_asker;
mod subscription;
mod suspect;
pub mod watchdog;
mod wording;

pub use profile::Profile;
pub use stall::{Stall, StallCause, StallWatch};
pub(crate) use stall_search::StallSearch;
pub use subscription::Subscription;
