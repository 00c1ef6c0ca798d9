//! Orders work between two processes, with a number in memory that both of their devices can reach.
//!
//! The writer's stream stores values in a shared `page`, and the reader's stream or host waits for
//! them. The `handshake` passes that page's file. Each end holds a lock on the file, which shows its
//! `presence`. The reader's `progress` decides which values came, and frees its streams if the rest
//! never will. The writer's `outbox` ends the counter if its device can store no more, and the
//! process's `exit` waits for the signals in it.

mod exit;
mod handshake;
mod outbox;
mod page;
mod presence;
mod progress;
mod reader;
mod writer;

pub use reader::{CounterReader, Reaching};
pub use writer::CounterWriter;
