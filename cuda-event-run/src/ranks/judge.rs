//! Gathers an inquiry's answers, and finds out why the other ranks have given none.

use super::files;
use super::folder::{Inquiry, file_of};
use super::job::Job;
use super::roster::Roster;
use super::stored::{Absence, Answer, Cause};
use super::survey::Survey;
use super::tally::Tally;
use super::times::{BRIEF_WAIT, MARGIN, Times};
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub struct Judge<'a> {
    pub job: &'a Job,
    pub inquiry: &'a Inquiry,
    pub is_shared: bool,
    pub times: Times,
    pub survey: &'a mut Survey,
    pub roster: Option<&'a Roster>,
}

impl Judge<'_> {
    pub fn hear(self, is_hurried: bool) -> Result<Tally> {
        let patience = if is_hurried { BRIEF_WAIT } else { self.times.for_answers };
        let (mut tally, files) = self.gather(patience)?;
        self.survey.renew(self.job);
        // If answers were still arriving, the rest may only be held up by a slow folder.
        let all_had_time = !is_hurried && spread(&files) + MARGIN < patience;
        let absence = |rank| {
            let surveyed = self.survey.absence(self.job, rank);
            let surveyed = surveyed.or_else(|| tally.absences.get(&rank).cloned());
            let found = match self.roster {
                Some(roster) => roster.absence(rank, surveyed),
                None => surveyed,
            };
            let is_in_reach = self.is_shared && !self.job.is_known_by_parent;
            let cause = if is_in_reach { Cause::Unseen } else { Cause::OutOfReach };
            let absence = found.unwrap_or(Absence { cause, process: None });
            let may_be_late =
                !all_had_time && matches!(absence.cause, Cause::Silent | Cause::Unseen);
            let is_unreadable = files.contains(&self.inquiry.path.join(file_of(rank)));
            (!may_be_late && !is_unreadable).then_some((rank, absence))
        };
        tally.absences = BTreeMap::from_iter(tally.missing().filter_map(absence));
        Ok(tally)
    }

    /// Returns the answers with the absences that they tell of, and all the files that were found.
    fn gather(&self, patience: Duration) -> Result<(Tally, HashSet<PathBuf>)> {
        let Self { job, survey, .. } = self;
        let may_be_elsewhere = |rank| self.is_shared && survey.absence(job, rank).is_none();
        let is_expected = |rank: &u32| survey.may_answer(*rank) || may_be_elsewhere(*rank);
        let mut expected = Vec::from_iter((0..job.size).filter(is_expected));
        let (began, mut tally, mut seen) = (Instant::now(), Tally::new(job.size), HashSet::new());
        loop {
            let waited = began.elapsed();
            let paths = files::list(&self.inquiry.path)?;
            for path in paths.into_iter().filter(|it| seen.insert(it.clone())) {
                let is_ours = |it: &Answer| it.job == job.name && it.size == job.size;
                if let Some(mut answer) = Answer::read(&path).ok().filter(is_ours) {
                    tally.absences.extend(std::mem::take(&mut answer.neighbours));
                    tally.add(answer);
                }
            }
            expected.retain(|rank| !seen.contains(&self.inquiry.path.join(file_of(*rank))));
            let limit = if expected.is_empty() { BRIEF_WAIT } else { patience };
            if waited >= limit || tally.answered() == job.size as usize {
                ensure!(tally.has(job.rank), "our own answer cannot be read back");
                return Ok((tally, seen));
            }
            std::thread::sleep((self.times.period / 10).min(limit - waited));
        }
    }
}

/// Returns the time from the first file to the last, by their folder's clock.
fn spread(files: &HashSet<PathBuf>) -> Duration {
    let times = Vec::from_iter(files.iter().flat_map(|it| it.metadata()?.modified()));
    let ends = times.iter().max().zip(times.iter().min());
    ends.and_then(|(last, first)| last.duration_since(*first).ok()).unwrap_or_default()
}
