//! The types that every stage shares.

mod arguments;
mod captured;
mod clock;
mod device;
mod end_point;
mod histogram;
mod label;
mod moment;
mod running;
mod shared_timeline;
mod span;
mod summary;
mod thread;
mod track;
mod unmarked;
mod waypoints;

pub use arguments::{Arguments, DROPPED_ARROWS};
pub use captured::{CapturedScope, Sequence};
pub use clock::Anchor;
pub use device::{Device, OpenReplayLog};
pub use end_point::EndPoint;
#[cfg(feature = "trace")]
pub use histogram::Histogram;
pub use label::{Ending, Label, next_id};
pub use moment::{Moment, STATED_ERROR};
pub use running::Running;
pub use shared_timeline::{Load, SharedTimeline};
pub use span::Span;
#[cfg(feature = "metrics")]
pub use summary::MAX_NAMES;
pub use summary::{Summary, Totals};
pub use thread::ScopeThread;
pub use track::{LiveTrack, MAX_LIVE_TRACKS, TrackKey, TrackLabel, TrackTable};
pub use unmarked::StreamNumber;
