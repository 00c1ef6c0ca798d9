//! Where each stream stands: its unfinished operations, oldest first.
//!
//! A wrapper adds each operation once the driver has taken it, and then records a *progress event*
//! of ours in the same stream. When that event has finished, so have the operation and all before
//! it. Anybody may ask about progress events, and the follower does so regularly. The program's own
//! handles are used only inside the program's calls.
//!
//! The queues can lack work, since a newer driver has calls that we do not know. So they prove
//! that an operation has finished, and never that a stream is idle.

pub mod captures;
mod context;
pub mod endings;
pub mod events;
pub mod faults;
pub mod follower;
pub mod kernels;
mod queue;
mod recorder;
mod room;
mod snapshot;
mod stream_id;
pub mod streams;

pub use context::Context;
pub use queue::{LOOKS, Operation, Origin, Place, Queue, Work};
pub use recorder::{MAX_SHARING, Recorder, cover};
pub use room::MIN_FULL_LENGTH;
pub use snapshot::Snapshot;
pub use stream_id::StreamId;
