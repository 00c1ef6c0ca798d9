//! Finds the fewest places whose delays still make the program fail.
//!
//! This is delta debugging. A delay also holds up all that is behind it in its stream, so later
//! places are tried first, and a lone place gives way to the last one behind it that still fails.

use crate::races::exchange::{Description, Findings, MAX_DESCRIBED, Note, PlaceId, Plan};
use anyhow::Result;
use hashlink::{LinkedHashMap, LinkedHashSet};

/// The search for fewer places splits no more of them after this many runs.
const MAX_RUNS: usize = 48;
/// A failure is too rare if its own delays do not bring it back in this many runs.
const REPEATS: usize = 3;
/// Places are named once their failures lead their passes by this many, within `MAX_ROUNDS`. Each
/// round also has a run with no delays. A program that fails at random rarely gets through that.
const LEAD: isize = 3;
const MAX_ROUNDS: usize = 7;

pub enum Verdict {
    Places { places: Vec<Description>, failures: usize, rounds: usize },
    FailsByItself,
    TooRare,
    TooMany(usize),
}

/// Runs the program, and returns whether it failed.
pub type Trial<'a> = &'a mut dyn FnMut(&Plan) -> Result<(bool, Findings)>;

struct Narrowing<'a> {
    trial: Trial<'a>,
    seed: u64,
    runs: usize,
    /// The places behind the last lone place that failed.
    followers: Option<Vec<PlaceId>>,
}

pub fn without_delays() -> Plan {
    Plan { only: Some([].into()), ..Plan::default() }
}

/// `failed` is what the run with all of the seed's delays found.
pub fn narrow(seed: u64, failed: &Findings, trial: Trial<'_>) -> Result<Verdict> {
    let delayed: Vec<PlaceId> = delayed_in(failed).into_iter().map(|(place, _)| place).collect();
    if trial(&without_delays())?.0 {
        return Ok(Verdict::FailsByItself);
    }
    let mut narrowing = Narrowing { trial, seed, runs: 0, followers: None };
    let plan = match narrowing.fewest(&delayed, &[])?.as_deref() {
        None | Some([]) => return Ok(Verdict::TooRare),
        Some([only]) if narrowing.followers.is_none() && !narrowing.fails_again(&[*only])? => {
            return Ok(Verdict::TooRare);
        }
        Some([only]) => narrowing.last_behind(narrowing.plan(&[*only]))?,
        Some(places) if places.len() <= MAX_DESCRIBED => narrowing.one_of(places)?,
        Some(places) => return Ok(Verdict::TooMany(places.len())),
    };
    narrowing.confirm(plan)
}

fn delayed_in(findings: &Findings) -> LinkedHashMap<PlaceId, Option<Description>> {
    let mut places = LinkedHashMap::new();
    for note in &findings.notes {
        if let Note::Delayed(place, description) = note {
            if !places.contains_key(place) {
                places.insert(*place, description.clone());
            }
        }
    }
    places
}

impl Narrowing<'_> {
    fn plan(&self, places: &[PlaceId]) -> Plan {
        Plan { seed: self.seed, only: Some(places.iter().copied().collect()), is_forced: false }
    }

    fn forced(&self, place: PlaceId) -> Plan {
        Plan { is_forced: true, ..self.plan(&[place]) }
    }

    fn fails(&mut self, plan: &Plan) -> Result<bool> {
        self.runs += 1;
        let (has_failed, findings) = (self.trial)(plan)?;
        if has_failed && plan.has_at_most(1) {
            let followers = findings.notes.iter().filter_map(|note| match note {
                Note::Follows(place) => Some(*place),
                Note::Delayed(..) => None,
            });
            self.followers = Some(followers.collect::<LinkedHashSet<_>>().into_iter().collect());
        }
        Ok(has_failed)
    }

    fn fails_again(&mut self, places: &[PlaceId]) -> Result<bool> {
        for _ in 0..REPEATS {
            if self.fails(&self.plan(places))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns those of `places` that the failure needs beside `kept`, or `None` if it does not come
    /// back.
    fn fewest(&mut self, places: &[PlaceId], kept: &[PlaceId]) -> Result<Option<Vec<PlaceId>>> {
        if places.len() < 2 || self.runs >= MAX_RUNS {
            return Ok(Some(places.to_vec()));
        }
        let (early, late) = places.split_at(places.len() / 2);
        for half in [late, early] {
            if self.fails(&self.plan(&[half, kept].concat()))? {
                return self.fewest(half, kept);
            }
        }
        if !self.fails_again(&[places, kept].concat())? {
            return Ok(None);
        }
        // The failure needs some of each half.
        let Some(late) = self.fewest(late, &[early, kept].concat())? else { return Ok(None) };
        Ok(self.fewest(early, &[&late, kept].concat())?.map(|early| [early, late].concat()))
    }

    /// Several short delays may only have added up, and then one long one does as well.
    fn one_of(&mut self, places: &[PlaceId]) -> Result<Plan> {
        for place in places.iter().rev() {
            let plan = self.forced(*place);
            if self.fails(&plan)? {
                return self.last_behind(plan);
            }
        }
        Ok(self.plan(places))
    }

    /// Finds the last follower that fails by a binary search, or else keeps the plan that it has.
    fn last_behind(&mut self, mut best: Plan) -> Result<Plan> {
        let followers = self.followers.take().unwrap_or_default();
        let mut unknown = &followers[..];
        // The place is usually the right one, which its first follower shows at once.
        let mut probe = 0;
        while let Some(follower) = unknown.get(probe) {
            let plan = self.forced(*follower);
            if (self.trial)(&plan)?.0 {
                (best, unknown) = (plan, &unknown[probe + 1..]);
            } else {
                unknown = &unknown[..probe];
            }
            probe = unknown.len() / 2;
        }
        Ok(best)
    }

    fn confirm(&mut self, mut plan: Plan) -> Result<Verdict> {
        let (mut lead, mut failures) = (0, 0);
        for rounds in 1..=MAX_ROUNDS {
            let (has_failed, findings) = (self.trial)(&plan)?;
            // The seed's delay may have been only just long enough.
            plan.is_forced |= !has_failed && plan.has_at_most(1);
            if (self.trial)(&without_delays())?.0 {
                return Ok(Verdict::FailsByItself);
            }
            let places: Vec<_> = delayed_in(&findings).into_iter().filter_map(|it| it.1).collect();
            let counts = has_failed && !places.is_empty();
            (lead, failures) = if counts { (lead + 1, failures + 1) } else { (lead - 1, failures) };
            if lead == LEAD {
                return Ok(Verdict::Places { places, failures, rounds });
            }
            if lead + ((MAX_ROUNDS - rounds) as isize) < LEAD {
                break;
            }
        }
        Ok(Verdict::TooRare)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(count: u64, mut fails: impl FnMut(&[PlaceId]) -> bool) -> (Verdict, usize) {
        narrowed_by_plan(count, |_, delayed| fails(delayed))
    }

    /// Narrows a program in which the seed delays every third of `count` places, in one stream.
    fn narrowed_by_plan(
        count: u64,
        mut fails: impl FnMut(&Plan, &[PlaceId]) -> bool,
    ) -> (Verdict, usize) {
        let findings = |plan: &Plan| {
            let is_delayed = |it: &u64| plan.allows(*it) && (plan.is_forced || it % 3 == 0);
            let delayed: Vec<PlaceId> = (0..count).filter(is_delayed).collect();
            let describe = |place: &PlaceId| {
                let description = Description { work: place.to_string(), ..Default::default() };
                Note::Delayed(*place, Some(description))
            };
            let mut findings = Findings::default();
            findings.notes.extend(delayed.iter().map(describe));
            if let [only] = delayed[..] {
                findings.notes.extend((only + 1..count).take(64).map(Note::Follows));
            }
            (delayed, findings)
        };
        let mut runs = 0;
        let verdict = narrow(0, &findings(&Plan::default()).1, &mut |plan| {
            runs += 1;
            let (delayed, findings) = findings(plan);
            Ok((fails(plan, &delayed), findings))
        });
        (verdict.unwrap(), runs)
    }

    fn names(verdict: Verdict) -> Vec<String> {
        let Verdict::Places { places, .. } = verdict else { return Vec::new() };
        places.into_iter().map(|place| place.work).collect()
    }

    #[test]
    fn the_last_place_that_holds_up_the_work_is_named() {
        for last in [0, 1, 2, 500, 2999] {
            let (verdict, runs) = narrowed(3000, |delayed| delayed.iter().any(|it| *it <= last));
            assert_eq!(names(verdict), [last.to_string()]);
            assert!(runs <= 35, "{runs} runs");
        }
    }

    #[test]
    fn two_places_that_are_both_needed_are_both_named() {
        let (verdict, _) = narrowed(60, |delayed| delayed.contains(&6) && delayed.contains(&51));
        assert_eq!(names(verdict), ["6", "51"]);
    }

    #[test]
    fn of_two_delays_that_only_added_up_the_later_is_named() {
        let (verdict, _) = narrowed_by_plan(9, |plan, delayed| {
            let early = delayed.iter().filter(|place| **place <= 4).count();
            early >= if plan.is_forced { 1 } else { 2 }
        });
        assert_eq!(names(verdict), ["4"]);
    }

    #[test]
    fn narrowing_has_a_bound() {
        let (verdict, runs) = narrowed(3000, |delayed| delayed.len() > 990);
        assert!(matches!(verdict, Verdict::TooMany(_)) && runs <= MAX_RUNS + 5, "{runs} runs");
        let (verdict, runs) = narrowed(3000, |_| false);
        assert!(matches!(verdict, Verdict::TooRare) && runs == 6, "{runs} runs");
    }

    #[test]
    fn a_program_that_fails_at_random_is_seldom_given_a_cause() {
        let mut random = fastrand::Rng::with_seed(1);
        for chance in [0.1, 0.3, 0.5, 0.7] {
            let verdicts = (0..500).map(|_| narrowed(30, |_| random.f64() < chance).0);
            let named = verdicts.filter(|it| matches!(it, Verdict::Places { .. })).count();
            assert!(named <= 10, "{named} of 500 at {chance}");
        }
    }
}
