//! Drains a profiler as a server would.

use crate::gpu::Result;
use cuda_event::{Profile, Profiler};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// Runs `work` beside a thread that drains, and gives `each` every profile, the last too.
pub fn while_draining<T>(
    profiler: &Profiler,
    mut each: impl FnMut(Profile) + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    const PERIOD: Duration = Duration::from_millis(20);
    std::thread::scope(|threads| {
        let (_working, ended) = mpsc::channel::<()>();
        threads.spawn(move || {
            while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                each(profiler.drain().unwrap());
            }
            each(profiler.drain().unwrap());
        });
        work()
    })
}
