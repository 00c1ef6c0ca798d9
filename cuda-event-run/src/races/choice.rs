//! Decides from the seed alone which visits are delayed, and for how long.
//!
//! A place's first visits are the likeliest to be delayed. So code that runs once is tried well,
//! and a long loop pays about 2 µs a launch.

use super::exchange::{PlaceId, Plan};
use fastrand::Rng;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// Lengths are spread evenly over this many doublings of the shortest.
const SHORTEST_NANOSECONDS: u64 = 20_000;
const DOUBLINGS: u32 = 8;
const LONGEST_NANOSECONDS: u64 = SHORTEST_NANOSECONDS << DOUBLINGS;
/// One early visit in this many is delayed.
const ODDS_AT_BOUNDARY: u64 = 2;
const ODDS_ELSEWHERE: u64 = 16;
/// The odds grow by their first value after each such number of visits, up to a limit.
const EARLY_VISITS: u64 = 4;
const MAX_GROWTH: u64 = 32;
const FORCED_VISITS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delay {
    pub nanoseconds: u64,
    /// In a graph, bit `n % 64` says whether replay `n` is delayed.
    pub replays: u64,
}

impl Delay {
    pub const NONE: Self = Self { nanoseconds: 0, replays: 0 };

    pub fn mean_nanoseconds(self) -> u64 {
        self.nanoseconds * u64::from(self.replays.count_ones()) / u64::from(u64::BITS)
    }
}

/// A *boundary* is a launch at which work moves between streams, or to or from the host.
pub fn in_stream(plan: &Plan, place: PlaceId, visit: u64, is_boundary: bool) -> Option<Delay> {
    let mut random = random_for(plan, place, visit)?;
    let nanoseconds = if plan.is_forced && visit < FORCED_VISITS {
        LONGEST_NANOSECONDS
    } else {
        let odds = if is_boundary { ODDS_AT_BOUNDARY } else { ODDS_ELSEWHERE };
        is_chosen(&mut random, odds, visit).then(|| length(&mut random))?
    };
    Some(Delay { nanoseconds, replays: u64::MAX })
}

/// Each replay counts as a later visit. Forcing only lengthens the delay, since replays have no end.
pub fn in_graph(plan: &Plan, place: PlaceId, visit: u64) -> Delay {
    let Some(mut random) = random_for(plan, place, visit) else { return Delay::NONE };
    let replays = (0..u64::from(u64::BITS))
        .filter(|replay| is_chosen(&mut random, ODDS_AT_BOUNDARY, visit + replay))
        .map(|replay| 1 << replay)
        .sum();
    let nanoseconds = if plan.is_forced { LONGEST_NANOSECONDS } else { length(&mut random) };
    Delay { nanoseconds, replays }
}

fn random_for(plan: &Plan, place: PlaceId, visit: u64) -> Option<Rng> {
    plan.allows(place).then(|| Rng::with_seed(FxBuildHasher.hash_one((plan.seed, place, visit))))
}

fn is_chosen(random: &mut Rng, odds: u64, visit: u64) -> bool {
    random.u64(..odds * (1 + visit / EARLY_VISITS).min(MAX_GROWTH)) == 0
}

fn length(random: &mut Rng) -> u64 {
    let least = SHORTEST_NANOSECONDS << random.u32(..DOUBLINGS);
    random.u64(least..2 * least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_loop_pays_little_but_is_still_delayed() {
        let late = (1000..501_000).filter_map(|at| in_stream(&Plan::default(), 7, at, false));
        let per_launch = late.map(|delay| delay.nanoseconds).sum::<u64>() / 500_000;
        assert!((1000..2500).contains(&per_launch), "{per_launch} ns");
    }

    #[test]
    fn half_the_seeds_delay_a_new_boundary() {
        let plans = (0..1000).map(|seed| Plan { seed, ..Plan::default() });
        let delayed = plans.filter_map(|plan| in_stream(&plan, 7, 0, true)).count();
        assert!((440..560).contains(&delayed), "{delayed}");
    }

    #[test]
    fn a_narrowed_plan_keeps_the_delays_of_its_places() {
        let (all, one) = (Plan::default(), Plan { only: Some([7].into()), ..Plan::default() });
        for visit in 0..100 {
            assert_eq!(in_stream(&one, 7, visit, true), in_stream(&all, 7, visit, true));
            assert_eq!(in_graph(&one, 7, visit), in_graph(&all, 7, visit));
            assert_eq!(in_stream(&one, 8, visit, true), None);
            assert_eq!(in_graph(&one, 8, visit), Delay::NONE);
        }
    }
}
