//! The driver's reusable event.

mod borrowed;
mod flags;
mod graph;
mod ipc;
mod owned;
mod raw;
mod shared;
mod tracked;

pub use borrowed::BorrowedEvent;
pub use flags::EventFlags;
pub use ipc::IpcHandle;
pub use owned::Event;
pub use raw::{RawEvent, to_duration};
pub use tracked::TrackedEvent;
