//! The one loop that polls until work has finished. The ways to wait differ only in how they sleep.

use super::pacer::Pacer;
use crate::os::clock::Clock;
use std::time::Instant;

/// Polls each pacer's work in rounds, and returns the index of the first that has finished.
///
/// Between rounds, `pause` gets the time at which the next is due. It returns true to go on, or
/// false to leave the loop with `None`, which never means that the work has finished.
pub fn poll_in_rounds<C: Clock, E>(
    pacers: &mut [Pacer],
    clock: &mut C,
    mut poll: impl FnMut(usize, &mut Pacer, &C) -> Result<bool, E>,
    mut pause: impl FnMut(&mut C, Instant) -> Result<bool, E>,
) -> Result<Option<usize>, E> {
    loop {
        for (index, pacer) in pacers.iter_mut().enumerate() {
            if poll(index, pacer, clock)? {
                return Ok(Some(index));
            }
        }
        let now = clock.now();
        let sleep = pacers.iter().map(|pacer| pacer.next_sleep(now)).min().unwrap_or_default();
        if !pause(clock, now + sleep)? {
            return Ok(None);
        }
    }
}
