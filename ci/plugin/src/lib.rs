//! A plugin that leaves one of cuda-event's threads running when it returns.

use cuda_event::{Context, Stream, StreamExt};
use std::time::Duration;

/// Holds a stream and lets it go, which starts the thread that watches gates' limits.
#[unsafe(no_mangle)]
pub extern "C" fn use_a_gate(limit_ms: u64) {
    let stream = Stream::new(&Context::primary(0).unwrap()).unwrap();
    drop(stream.hold(Duration::from_millis(limit_ms)).unwrap());
}
