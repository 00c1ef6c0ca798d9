//! The thread that polls for futures, callbacks and parked threads, and how they reach it.

mod callback_thread;
mod entry;
mod mailbox;
mod on_complete;
mod poller;
mod queue;
mod race;
pub mod reactor_thread;
mod rotation;
mod sync;
mod table;

pub use callback_thread::{before_callbacks, drop_later, drop_off_reactor};
pub use on_complete::{drop_after, on_complete, start_callbacks};
pub use race::Race;
