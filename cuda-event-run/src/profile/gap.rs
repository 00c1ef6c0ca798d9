//! The samples that have found a device idle since its last launch.
//!
//! Only the next launch shows which thread the device is waiting for, and how long the gap is. So
//! until then a gap keeps the stacks of all the threads that might make that launch.

use super::notes::Drain;
use super::recording::{Entry, StackId, Totals, Use, Wait, Weight};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Launches that come closer together than this are a run of small ones. Python makes one in 10 to
/// 50 µs.
const SHORT_GAP: Duration = Duration::from_micros(100);

/// Whose stack a sample is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Whose {
    Thread(u32),
    /// That of the thread that launched last among those with frames. It stands in for a launcher
    /// that has none: autograd's thread, say, works for the one that has called `backward`.
    LatestLauncher,
}

/// Where a thread was.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub stack: StackId,
    pub is_waiting: bool,
}

#[derive(Default)]
pub struct Gap {
    /// When its first sample was taken, and the weight of all.
    whole: Option<(Instant, Weight)>,
    places: FxHashMap<(Whose, Place), Weight>,
}

/// How a gap has ended.
pub struct End {
    pub time: Instant,
    pub whose: Whose,
    /// The launch's name and stack, for the samples that have no stack of its thread. With `None`,
    /// those are left out.
    pub launch: Option<(Arc<str>, StackId)>,
    pub last_launch: Instant,
    pub last_drain: Option<(Drain, Wait)>,
}

impl Gap {
    /// `places` has the threads that had frames, with the latest launcher first.
    pub fn add(&mut self, time: Instant, weight: Weight, places: &[(u32, Place)]) {
        self.whole.get_or_insert((time, Weight::default())).1 += weight;
        let latest = places.first().map(|(_, place)| (Whose::LatestLauncher, *place));
        for key in places.iter().map(|(id, place)| (Whose::Thread(*id), *place)).chain(latest) {
            *self.places.entry(key).or_default() += weight;
        }
    }

    pub fn charge(&self, device: i32, end: End, totals: &mut Totals) {
        let Some((began, whole)) = self.whole else { return };
        let since_launch = end.last_drain.as_ref().filter(|(it, _)| it.ended >= end.last_launch);
        let used = match since_launch {
            Some((drain, _)) if end.time - drain.ended < SHORT_GAP => Use::Waiting,
            _ if end.time - end.last_launch < SHORT_GAP => Use::SmallLaunches,
            _ => Use::HostCode,
        };
        let mut charged = Weight::default();
        let mut add = |used, stack, operation: Option<Arc<str>>, weight| {
            let entry = Entry { device, used, stack, is_nearby: operation.is_some(), operation };
            *totals.entries.entry(entry).or_default() += weight;
        };
        for ((_, place), weight) in self.places.iter().filter(|((it, _), _)| *it == end.whose) {
            add(if place.is_waiting { Use::Waiting } else { used }, place.stack, None, *weight);
            charged += *weight;
        }
        if let Some((name, stack)) = end.launch.filter(|_| charged.samples < whole.samples) {
            let (seconds, samples) =
                (whole.seconds - charged.seconds, whole.samples - charged.samples);
            add(used, stack, Some(name), Weight { seconds, samples });
            charged = whole;
        }
        // Without the wait, the host would have been ahead by its length. So later gaps follow
        // from it too, for as long again as it lasted.
        let is_first = since_launch.is_some();
        if let Some((drain, wait)) = end.last_drain {
            let lead = (drain.ended + drain.lasted) - began;
            let part =
                if is_first { 1.0 } else { lead.div_duration_f64(end.time - began).min(1.0) };
            if is_first || !lead.is_zero() {
                let samples = (charged.samples as f64 * part).ceil() as u64;
                totals.waits.entry(wait).or_default().idle_after +=
                    Weight { seconds: charged.seconds * part, samples };
            }
        }
    }
}
