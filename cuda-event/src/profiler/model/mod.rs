//! The types that every stage shares.

mod arguments;
mod captured;
mod clock;
mod device;
mod end_point;
mod histogram;
mod id;
mod label;
mod moment;
mod path;
mod remarks;
mod row;
mod running;
mod shared_timeline;
mod span;
mod summary;
mod thread;
mod totals;
mod track;
mod unmarked;
mod waypoints;

pub use arguments::{Arguments, DROPPED_ARROWS};
pub use captured::{CapturedScope, Sequence};
pub use clock::Anchor;
pub use device::{Device, OpenReplayLog};
pub use end_point::EndPoint;
pub use id::next_id;
pub use label::{Ending, Label};
pub use moment::{Moment, STATED_ERROR};
pub use path::{NameHash, Path};
pub use remarks::Remarks;
pub use row::{Row, share};
pub use running::Running;
pub use shared_timeline::{Load, SharedTimeline};
pub use span::Span;
pub use summary::Summary;
pub use thread::ScopeThread;
#[cfg(feature = "trace")]
pub(crate) use thread::ThreadIdentity;
#[cfg(feature = "metrics")]
pub use totals::MAX_NAMES;
pub use totals::Totals;
pub use track::{LiveTrack, MAX_LIVE_TRACKS, TrackKey, TrackLabel, TrackTable};
pub use unmarked::StreamNumber;
