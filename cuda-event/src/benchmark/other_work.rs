//! Looks for work that would make a figure wrong: the closure's on other streams, another
//! thread's, and another process's.

use super::batch::Sample;
use super::cuda::{Kernels, OtherStreams, Overhang};
use super::sampler::{Sampler, median};
use crate::error::{Error, Result};
use std::time::Duration;

/// The rounds of trials, with the closure and without it, unless it is clear sooner.
const TRIALS: usize = 5;
/// A pause of the host in a free looks like work. So we try this often to confirm a single reading.
const MAX_TRIALS: usize = 25;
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
    let mut ways = [kernels, None].map(|holder| (holder, Overhang::UNKNOWN, Overhang::UNKNOWN, 0));
    let (mut all_without, mut busy, mut left_work) = (Vec::new(), 0, None::<f64>);
    for trial in 1..=MAX_TRIALS {
        let (without, is_busy) = look_without_batch(&mut others, kernels)?;
        let noise = OVERHANG_NOISE.max(others.slowness());
        busy += usize::from(is_busy);
        all_without.push(without);
        let (mut is_clear, mut is_unconfirmed) = (busy == 0, false);
        left_work = None;
        for (holder, at_once, delayed, readings_on_time) in &mut ways {
            let mut queue = || {
                let _occupied = holder.map(|kernels| kernels.occupy(hold_limit)).transpose()?;
                queue_batch()
            };
            let reading = others.overhang(Duration::ZERO, &mut queue)?;
            *readings_on_time += usize::from(!reading.was_late);
            at_once.keep_better(reading);
            let excess = at_once.seconds - median(all_without.iter().copied());
            is_clear &= excess <= noise && !at_once.was_late;
            if excess > noise {
                // A free can also be slow from tidying up after the batch. Only real work gets
                // shorter for being looked at later.
                delayed.keep_better(others.overhang(DELAY, &mut queue)?);
                if excess > MAX_TIDYING || at_once.seconds - delayed.seconds > noise {
                    left_work = Some(excess.max(left_work.unwrap_or_default()));
                    is_unconfirmed |= *readings_on_time == 1;
                }
            }
        }
        if is_clear {
            return Ok(Streams::Quiet);
        }
        if trial >= TRIALS && !is_unconfirmed {
            break;
        }
    }
    Ok(match left_work {
        _ if 2 * busy > all_without.len() => Streams::MostlyBusy,
        Some(excess) => Streams::LeftWork(excess),
        None if busy > 1 || busy == 1 && is_busy_again(&mut others, kernels)? => {
            Streams::SometimesBusy
        }
        None => Streams::Quiet,
    })
}

/// Returns the overhang in seconds, and whether it is long enough to be another thread's work.
fn look_without_batch(
    others: &mut OtherStreams<'_>,
    kernels: Option<&Kernels<'_>>,
) -> Result<(f64, bool)> {
    // The last free has held up other threads, so they get a moment to queue their work again.
    let _moment = kernels.map(|kernels| kernels.occupy(MOMENT)).transpose()?;
    let seconds = others.overhang(Duration::ZERO, || Ok::<(), Error>(()))?.seconds;
    Ok((seconds, seconds > BUSY_OVERHANG.max(4.0 * others.slowness())))
}

fn is_busy_again(others: &mut OtherStreams<'_>, kernels: Option<&Kernels<'_>>) -> Result<bool> {
    for _ in TRIALS..MAX_TRIALS {
        if look_without_batch(others, kernels)?.1 {
            return Ok(true);
        }
    }
    Ok(false)
}
