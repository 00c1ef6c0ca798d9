//! Samples several closures in turn, so that what drifts affects them all alike.

use super::hooks::Hooks;
use super::measurement::Measurement;
use super::noise::Stop;
use super::ratio::{MIN_ROUNDS, Ratio};
use super::series::Series;
use crate::error::{Error, Result};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

/// The intervals' widths are first looked at after this many rounds.
const FIRST_LOOK: usize = 16;
/// A round samples each closure twice.
const SAMPLES_A_ROUND: usize = 2;
/// Keeps a ratio finite when noise takes a time to zero.
const MIN_SECONDS: f64 = 1e-9;

/// What [`Benchmark::compare`](crate::Benchmark::compare) found. `Display` sums it up.
#[derive(Clone, Debug)]
pub struct Comparison {
    measurements: Vec<Measurement>,
    ratios: Vec<Ratio>,
}

impl Comparison {
    pub(crate) fn run<E: From<Error>>(
        mut all: Vec<Series<'_, E>>,
        hooks: &mut Hooks<'_, E>,
        noise_limit: f64,
        time_limit: Duration,
    ) -> Result<Self, E> {
        for series in &mut all {
            series.batch.leads_in |= series.has_short_calls();
        }
        share_batches(&mut all);
        let began = Instant::now();
        let mut next_look = FIRST_LOOK;
        let stop = loop {
            if !add_round(&mut all, hooks)? {
                // One series has started again, so the rounds no longer pair up.
                share_batches(&mut all);
                next_look = FIRST_LOOK;
            }
            let rounds = all[0].result.samples() / SAMPLES_A_ROUND;
            // Stopping as soon as a difference shows would find many that are not there.
            if rounds >= next_look {
                let found = ratios(&all, &undisturbed_rounds(&all));
                if found.is_some_and(|it| it.iter().all(|ratio| ratio.is_within(noise_limit))) {
                    break Stop::Quiet;
                }
                next_look = rounds + rounds / 2;
            }
            if rounds >= MIN_ROUNDS && began.elapsed() >= time_limit {
                break Stop::TimeLimit;
            }
        };
        let ratios = ratios(&all, &undisturbed_rounds(&all)).unwrap_or_else(|| {
            all.iter_mut().for_each(|series| series.result.is_disturbed = true);
            let every_round: Vec<_> = (0..all[0].result.samples() / SAMPLES_A_ROUND).collect();
            ratios(&all, &every_round).expect("that many rounds are always run")
        });
        let measurements = all.into_iter().map(|series| series.result.stopped(stop));
        Ok(Self { measurements: measurements.collect::<Result<_>>()?, ratios })
    }

    /// Returns each closure's own figures and warnings, in the order given.
    pub fn measurements(&self) -> &[Measurement] {
        &self.measurements
    }

    /// Returns a ratio for each closure after the first, in the order given.
    pub fn ratios(&self) -> &[Ratio] {
        &self.ratios
    }
}

/// Starts every series again. Each keeps about the batch that it would have alone, but like ones
/// get the same, since a batch's size moves a figure by enough to make equal work differ.
fn share_batches<E: From<Error>>(all: &mut [Series<'_, E>]) {
    let sizes: Vec<u32> = all.iter().map(|series| series.batch.size).collect();
    for (series, own) in all.iter_mut().zip(&sizes) {
        let alike = sizes.iter().filter(|size| 2 * **size >= *own);
        series.restart(*alike.min().unwrap_or(own));
    }
}

/// Samples each series in a random order, and then in the reverse. Returns false if one of them had
/// to start again.
///
/// A closure's place in the round, the one before it, or where its graph lies in memory would
/// otherwise make a small but steady difference. Nor may a graph be replayed after another closure
/// has run, which could free what it uses.
fn add_round<E: From<Error>>(
    all: &mut [Series<'_, E>],
    hooks: &mut Hooks<'_, E>,
) -> Result<bool, E> {
    let random = RandomState::new();
    let mut order: Vec<_> = (0..all.len()).collect();
    order.sort_by_key(|index| random.hash_one(index));
    for index in order.iter().chain(order.iter().rev()) {
        if !all[*index].add_sample(hooks)? {
            return Ok(false);
        }
        all[*index].batch.drop_graphs();
    }
    Ok(true)
}

/// Returns the rounds in which other work disturbed no sample.
fn undisturbed_rounds<E>(all: &[Series<'_, E>]) -> Vec<usize> {
    let mut rounds: Vec<_> = (0..all[0].result.samples() / SAMPLES_A_ROUND).collect();
    for Series { result, .. } in all {
        let are_undisturbed = result.other_work.undisturbed(&result.samples).unwrap_or_default();
        let by_round: Vec<_> = are_undisturbed.chunks(SAMPLES_A_ROUND).collect();
        rounds.retain(|round| by_round.get(*round).is_some_and(|it| !it.contains(&false)));
    }
    rounds
}

/// Returns `None` if the rounds are too few.
fn ratios<E>(all: &[Series<'_, E>], rounds: &[usize]) -> Option<Vec<Ratio>> {
    let time = |series: &Series<'_, E>, round: usize| {
        let samples = &series.result.samples[round * SAMPLES_A_ROUND..][..SAMPLES_A_ROUND];
        series.result.per_call(samples.iter().map(|it| it.device).sum()).max(MIN_SECONDS)
    };
    let ratio = |series| Ratio::of(rounds.iter().map(|it| (time(series, *it), time(&all[0], *it))));
    (rounds.len() >= MIN_ROUNDS).then(|| all[1..].iter().map(ratio).collect())
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, measurement) in self.measurements.iter().enumerate() {
            writeln!(f, "#{index}: {measurement}")?;
        }
        for (index, ratio) in (1..).zip(&self.ratios) {
            let separator = if index > 1 { "\n" } else { "" };
            write!(f, "{separator}#{index} against #0: {ratio}")?;
        }
        Ok(())
    }
}
