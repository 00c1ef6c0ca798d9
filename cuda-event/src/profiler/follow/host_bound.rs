//! Adds up the time for which a stream was bound by the host.
//!
//! Two neighbouring boundaries enclose a stretch of work. We know when the host queued each, and when
//! the device reached each. Once the host has queued the second, all of the stretch's work is there,
//! so the time that is left is the device's. The time before that is *host-bound*: the device may
//! have run some of the work then, but it could not have finished the stretch however fast it was.

use crate::profiler::model::{Moment, STATED_ERROR};
use std::time::{Duration, Instant};

/// An idle stream reaches a boundary this soon after its queuing, with the clocks' usual error.
const AT_ONCE: Duration = Duration::from_micros(15);
/// A span has no figure if the clocks' errors could change it by more than one part in this many.
const MAX_DOUBT: u32 = 10;

/// The sums up to one boundary.
#[derive(Clone, Copy, Default)]
pub(super) struct HostBound {
    reached: Option<Moment>,
    total: Duration,
    doubt: Duration,
}

impl HostBound {
    /// Moves on to the next boundary.
    pub fn pass(&mut self, queued: Instant, reached: Moment) {
        let Some(last) = self.reached.replace(reached) else { return };
        let is_at_once = reached.at <= queued + AT_ONCE;
        self.total += if is_at_once { reached.at } else { queued } - last.at;
        if last.error > STATED_ERROR {
            self.doubt += (queued + last.error - last.at).min(2 * last.error);
        }
    }

    /// Returns the host-bound part of a span that has just ended.
    pub fn since(self, start: Self, duration: Duration) -> Option<Duration> {
        let is_sure = self.doubt - start.doubt <= duration / MAX_DOUBT;
        is_sure.then(|| (self.total - start.total).min(duration))
    }
}

#[test]
fn only_the_time_before_a_stretch_was_all_queued_is_bound_by_the_host() {
    let (epoch, micros) = (Instant::now(), Duration::from_micros);
    // Each boundary is the microseconds at which it was queued and reached.
    let bound = |error, boundaries: &[(u64, u64)]| {
        let mut sums = HostBound::default();
        for &(queued, reached) in boundaries {
            sums.pass(
                epoch + micros(queued),
                Moment { at: epoch + micros(reached), error: micros(error) },
            );
        }
        let duration = micros(boundaries[boundaries.len() - 1].1 - boundaries[0].1);
        sums.since(HostBound::default(), duration).map(|time| time.as_micros())
    };
    assert_eq!(bound(5, &[(0, 5), (50_000, 50_005)]), Some(50_000), "a sleep");
    assert_eq!(bound(5, &[(0, 5), (50_005, 51_000)]), Some(50_000), "a sleep, and then a kernel");
    assert_eq!(bound(5, &[(0, 5), (10, 9000)]), Some(5), "a slow kernel");
    assert_eq!(bound(5, &[(0, 5), (30, 38), (60, 65)]), Some(60), "small kernels");
    assert_eq!(bound(5, &[(0, 900), (30, 2000), (2500, 2505)]), Some(505), "a lead that runs out");
    assert_eq!(bound(500, &[(0, 9000), (30, 9100)]), Some(0), "a lead beyond the clocks' error");
    assert_eq!(bound(500, &[(0, 5), (1000, 1005)]), None, "a span within the clocks' error");
}
