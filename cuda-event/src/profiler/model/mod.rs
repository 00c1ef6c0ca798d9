//! The types that every stage shares.

mod arguments;
mod captured;
mod clock;
mod device;
mod label;
mod moment;
mod running;
mod shared_stream;
mod span;
mod summary;
mod track;

pub use arguments::{Arguments, DROPPED_ARROWS};
pub use captured::{CapturedScope, Sequence};
pub use clock::Anchor;
pub use device::{Device, OpenReplayLog};
pub use label::{Ending, Label, next_id};
pub use moment::{Moment, STATED_ERROR};
pub use running::Running;
pub use shared_stream::SharedStream;
pub use span::Span;
#[cfg(feature = "metrics")]
pub use summary::MAX_NAMES;
pub use summary::{Summary, Totals, TrackSummary};
pub use track::{MAX_LIVE_TRACKS, TrackKey, TrackLabel, TrackTable};
