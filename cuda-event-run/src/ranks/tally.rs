//! Groups a job's ranks by where they stand. It keeps one answer for each group.

use super::place::{Activity, Place};
use super::stored::{Absence, Answer, Cause, Process};
use crate::state::Trouble;
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct Tally {
    pub size: u32,
    /// A fault, or else the longest stall or silence.
    pub trouble: Option<Trouble>,
    /// Whether some rank has waited for others for long, and not just in passing.
    pub has_long_wait: bool,
    pub absences: BTreeMap<u32, Absence>,
    ranks: BTreeMap<u32, Rank>,
    groups: HashMap<Place, Group>,
}

pub struct Rank {
    pub process: Process,
    pub collectives: Option<u64>,
}

pub struct Group {
    pub place: Place,
    pub ranks: Vec<u32>,
    /// The lowest rank's.
    pub answer: Answer,
}

/// Ranks that have not answered, for one cause.
pub struct Absent {
    pub cause: Cause,
    pub ranks: Vec<(u32, Option<Process>)>,
}

fn weight(trouble: Option<&Trouble>) -> f64 {
    match trouble {
        Some(Trouble::Stall { seconds, .. } | Trouble::Silence { seconds }) => *seconds,
        Some(Trouble::Fault(_)) => f64::INFINITY,
        None => f64::NEG_INFINITY,
    }
}

impl Tally {
    pub fn new(size: u32) -> Self {
        Self { size, ..Self::default() }
    }

    /// Returns false if that rank has answered already.
    pub fn add(&mut self, answer: Answer) -> bool {
        let rank = answer.rank;
        if self.has(rank) {
            return false;
        }
        let (process, collectives) = (answer.process.clone(), answer.collectives());
        self.ranks.insert(rank, Rank { process, collectives });
        if weight(answer.trouble.as_ref()) > weight(self.trouble.as_ref()) {
            self.trouble = answer.trouble.clone();
        }
        let place = answer.place();
        self.has_long_wait |= place.activity == Activity::Waiting && answer.is_still();
        match self.groups.get_mut(&place) {
            Some(group) => {
                group.ranks.push(rank);
                if rank < group.answer.rank {
                    group.answer = answer;
                }
            }
            None => {
                _ = self.groups.insert(place.clone(), Group { place, ranks: vec![rank], answer })
            }
        }
        true
    }

    pub fn has(&self, rank: u32) -> bool {
        self.ranks.contains_key(&rank)
    }

    pub fn rank(&self, rank: u32) -> &Rank {
        &self.ranks[&rank]
    }

    pub fn answered(&self) -> usize {
        self.ranks.len()
    }

    pub fn missing(&self) -> impl Iterator<Item = u32> {
        (0..self.size).filter(|rank| !self.has(*rank))
    }

    /// Puts the largest first.
    pub fn groups(&self) -> Vec<&Group> {
        let mut groups = Vec::from_iter(self.groups.values());
        groups.sort_by_key(|group| (std::cmp::Reverse(group.ranks.len()), group.answer.rank));
        groups
    }

    pub fn absent(&self) -> Vec<Absent> {
        let mut by_cause = BTreeMap::<Cause, Vec<_>>::new();
        for rank in self.missing() {
            let absence = self.absences.get(&rank);
            let ranks = by_cause.entry(absence.map_or(Cause::Unknown, |it| it.cause)).or_default();
            ranks.push((rank, absence.and_then(|it| it.process.clone())));
        }
        by_cause.into_iter().map(|(cause, ranks)| Absent { cause, ranks }).collect()
    }
}
