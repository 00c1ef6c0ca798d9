//! Looks for work that would make a figure wrong: the closure's on other streams, another
//! thread's, and another process's.

use super::batch::Sample;
use super::cuda::{Kernels, OtherStreams, Overhang};
use super::sampler::{Sampler, median};
use crate::error::{Error, Result};
use std::time::Duration;

/// The most rounds of trials, with the closure and without it.
const TRIALS: usize = 5;
/// An overhang varies by less than this many seconds when no other stream has work.
const OVERHANG_NOISE: f64 = 10e-6;
/// With no closure, an overhang of this many seconds is another thread's work.
const BUSY_OVERHANG: f64 = 50e-6;
/// A free never spends more seconds than this on tidying up, and such work has ended after the delay.
const MAX_TIDYING: f64 = 1e-3;
const DELAY: Duration = Duration::from_millis(2);
/// Long enough for a thread that a free has held up to launch.
const MOMENT: Duration = Duration::from_micros(500);
/// Processes take turns of about 2 ms on the device.
const SHORT_WATCH: Duration = Duration::from_millis(6);
const LONG_WATCH: Duration = Duration::from_millis(50);
/// An autotuner's last look for other processes can serve as its next kernel's first for this long.
/// That leaves less time unwatched than a plain run does between its two looks.
const LOOK_LASTS: Duration = Duration::from_millis(20);
/// A desktop takes less than this share of the device's time.
const MAX_LOST: f64 = 0.04;

/// What was found in the context's other streams.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Streams {
    #[default]
    Quiet,
    /// The driver gives us no way to wait for them.
    Unchecked,
    UnderMps,
    /// A batch left this many seconds of work there.
    LeftWork(f64),
    SometimesBusy,
    MostlyBusy,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OtherWork {
    pub streams: Streams,
    /// If another process shares the device, the most seconds that we get without a break.
    pub turn: Option<f64>,
}

impl OtherWork {
    pub fn is_shared(&self) -> bool {
        self.turn.is_some() || matches!(self.streams, Streams::SometimesBusy | Streams::MostlyBusy)
    }

    /// Returns whether each sample was left alone by other work, unless that cannot be told.
    ///
    /// Other work only ever adds time, so they are the ones near the shortest.
    pub fn undisturbed(&self, samples: &[Sample]) -> Option<Vec<bool>> {
        if !self.is_shared() {
            return Some(vec![true; samples.len()]);
        }
        let shortest = |part: fn(&Sample) -> f64| samples.iter().map(part).fold(f64::MAX, f64::min);
        let (total, reference) = (shortest(Sample::total), shortest(|sample| sample.reference));
        let slack = 0.04 * (total - reference).abs() + 0.02 * reference + 1e-6;
        let is_near =
            |it: &Sample| it.total() <= total + slack && it.reference <= reference + slack;
        let are_near: Vec<bool> = samples.iter().map(is_near).collect();
        let fits_in_a_turn = self.turn.is_none_or(|turn| total <= turn / 2.0);
        let are_enough = 4 * are_near.iter().filter(|it| **it).count() >= samples.len();
        (fits_in_a_turn && are_enough && self.streams != Streams::MostlyBusy).then_some(are_near)
    }
}

/// Like [`find_turn`], for the look that comes before the samples.
pub(crate) fn find_first_turn(sampler: &Sampler<'_>) -> Result<Option<f64>> {
    let kernels = sampler.kernels.as_ref().filter(|_| sampler.settings.tuning.is_some());
    let was_just_alone =
        kernels.and_then(Kernels::last_alone).is_some_and(|it| it.elapsed() < LOOK_LASTS);
    if was_just_alone { Ok(None) } else { find_turn(sampler) }
}

/// Returns the length of our turns, in seconds, if another process shares the device.
pub(crate) fn find_turn(sampler: &Sampler<'_>) -> Result<Option<f64>> {
    let Some(kernels) = &sampler.kernels else { return Ok(None) };
    if kernels.watch_turns(SHORT_WATCH)?.lost == 0.0 {
        return Ok(None);
    }
    let turns = kernels.watch_turns(LONG_WATCH)?;
    Ok((turns.lost > MAX_LOST).then_some(turns.longest))
}

/// Compares the *overhang*, the time that other streams go on after the timed one, with a batch and
/// without. The trials stop as soon as it is clear. The device is held for `hold_limit` at most.
pub(crate) fn check_streams<E: From<Error>>(
    sampler: &Sampler<'_>,
    hold_limit: Duration,
    mut queue_batch: impl FnMut() -> Result<(), E>,
) -> Result<Streams, E> {
    let is_wanted = sampler.settings.check_other_streams != Some(false);
    let Some(stream) = sampler.timeline.stream().filter(|_| is_wanted) else {
        return Ok(Streams::Quiet);
    };
    let (mut others, kernels) = (OtherStreams::new(stream)?, sampler.kernels.as_ref());
    if others.is_under_mps()? {
        return Ok(Streams::UnderMps);
    }
    // Work from before the trials must not count.
    if !others.wait_for_all(kernels)? {
        return Ok(Streams::Unchecked);
    }
    // Holding the device keeps another stream's kernels from finishing while the host queues. A copy
    // cannot be held, so it shows best when the timed stream is not held either.
    let mut ways = [kernels, None].map(|holder| (holder, Overhang::UNKNOWN, Overhang::UNKNOWN));
    let (mut all_without, mut busy, mut left_work) = (Vec::new(), 0, None::<f64>);
    for _ in 0..TRIALS {
        // The last free has held up other threads, so they get a moment to queue their work again.
        let moment = kernels.map(|kernels| kernels.occupy(MOMENT)).transpose()?;
        let without = others.overhang(Duration::ZERO, || Ok::<(), Error>(()))?.seconds;
        drop(moment);
        // Under a sanitizer, every call of the driver is slow and varies more.
        let slowness = 2.0 * others.call_time;
        let noise = OVERHANG_NOISE.max(slowness);
        busy += usize::from(without > BUSY_OVERHANG.max(4.0 * slowness));
        all_without.push(without);
        let mut is_clear = busy == 0;
        left_work = None;
        for (holder, at_once, delayed) in &mut ways {
            let mut queue = || {
                let _occupied = holder.map(|kernels| kernels.occupy(hold_limit)).transpose()?;
                queue_batch()
            };
            at_once.keep_better(others.overhang(Duration::ZERO, &mut queue)?);
            let excess = at_once.seconds - median(all_without.iter().copied());
            is_clear &= excess <= noise && !at_once.was_late;
            if excess > noise {
                // A free can also be slow from tidying up after the batch. Only real work gets
                // shorter for being looked at later.
                delayed.keep_better(others.overhang(DELAY, &mut queue)?);
                if excess > MAX_TIDYING || at_once.seconds - delayed.seconds > noise {
                    left_work = Some(excess.max(left_work.unwrap_or_default()));
                }
            }
        }
        if is_clear {
            return Ok(Streams::Quiet);
        }
    }
    Ok(match left_work {
        _ if 2 * busy > TRIALS => Streams::MostlyBusy,
        Some(excess) => Streams::LeftWork(excess),
        None if busy > 0 => Streams::SometimesBusy,
        None => Streams::Quiet,
    })
}
