//! Looks for work that would make a figure wrong: the closure's on other streams, another
//! thread's, and another process's.

use super::batch::Sample;
use super::cuda::OtherStreams;
use super::sampler::{Sampler, median};
use crate::cuda::StreamExt;
use crate::error::{Error, ErrorKind, Result};
use crate::timeline::{Timeline, TimelineGate};
use crate::wait::Completion;
use std::time::{Duration, Instant};

/// The most pairs of trials, with the closure and without it.
const TRIALS: usize = 3;
/// An overhang varies by less than this many seconds when no other stream has work.
const OVERHANG_NOISE: f64 = 10e-6;
/// With no closure, an overhang of this many seconds is another thread's work.
const BUSY_OVERHANG: f64 = 50e-6;
/// Processes take turns of about 2 ms on the device.
const SHORT_WATCH: Duration = Duration::from_millis(6);
const LONG_WATCH: Duration = Duration::from_millis(50);
/// A desktop takes less than this share of the device's time.
const MAX_LOST: f64 = 0.04;

/// What was found in the context's other streams.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Streams {
    #[default]
    Quiet,
    DriverTooOld,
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
/// without. These are calls on the whole context, so they stop as soon as it is clear.
pub(crate) fn check_streams<E: From<Error>>(
    sampler: &Sampler<'_>,
    hold_limit: Duration,
    mut queue_batch: impl FnMut() -> Result<(), E>,
) -> Result<Streams, E> {
    let chosen = sampler.settings.check_other_streams;
    let Some(stream) = sampler.timeline.stream().filter(|_| chosen != Some(false)) else {
        return Ok(Streams::Quiet);
    };
    let others = OtherStreams::new(stream)?;
    // Work from before the trials must not count.
    match others.join().and_then(|()| stream.mark()?.wait()) {
        Err(error) if error.kind() == ErrorKind::DriverTooOld && chosen.is_none() => {
            return Ok(Streams::DriverTooOld);
        }
        waited => waited?,
    }
    let mut trials = Trials { sampler, others, hold_limit: Some(hold_limit) };
    let (mut least_with, mut all_without, mut busy) = (f64::MAX, Vec::new(), 0);
    for _ in 0..TRIALS {
        let without = trials.overhang(|| Ok::<(), Error>(()))?;
        busy += usize::from(without > BUSY_OVERHANG);
        all_without.push(without);
        least_with = least_with.min(trials.overhang(&mut queue_batch)?);
        if busy == 0 && least_with - without <= OVERHANG_NOISE {
            return Ok(Streams::Quiet);
        }
    }
    Ok(match (least_with - median(all_without), busy) {
        (_, 2..) => Streams::MostlyBusy,
        (excess, _) if excess > OVERHANG_NOISE => Streams::LeftWork(excess),
        _ => Streams::SometimesBusy,
    })
}

struct Trials<'a> {
    sampler: &'a Sampler<'a>,
    others: OtherStreams<'a>,
    hold_limit: Option<Duration>,
}

impl Trials<'_> {
    /// The hold covers every stream, so a closure that waits for any of them outlasts it. From then
    /// on the trials are unheld.
    fn overhang<E: From<Error>>(
        &mut self,
        mut queue: impl FnMut() -> Result<(), E>,
    ) -> Result<f64, E> {
        loop {
            let gate = self.sampler.hold(self.hold_limit)?;
            // Otherwise the other streams' work could finish during the hold, and go unmeasured.
            self.others.fork()?;
            queue()?;
            let began = Instant::now();
            let (joined, overhang) = self.sampler.timeline.time(|| self.others.join())?;
            joined?;
            // Without a hold, the host's own time passes between the two timestamps too.
            let host_delay = if gate.is_some() { Duration::ZERO } else { began.elapsed() };
            let held = gate.map_or(Ok(true), TimelineGate::open)?;
            let overhang = overhang.wait_elapsed()?.saturating_sub(host_delay).as_secs_f64();
            if held {
                return Ok(overhang);
            }
            self.hold_limit = None;
        }
    }
}
