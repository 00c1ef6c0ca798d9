//! `cuda-event explain`: the latest verdict in a folder of reports, from the answers stored there.

use super::folder::{CLOSING, ROSTER, number_of};
use super::stored::{Answer, Cause, Closing};
use super::tally::Tally;
use super::{files, verdict};
use anyhow::{Context, Result, anyhow, ensure};
use cuda_event::internal::{Plain, Report, shortened};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A folder of reports holds jobs, which hold inquiries.
const MAX_DEPTH: usize = 2;
const MAX_NAMED: usize = 8;
const MAX_NAME_BYTES: usize = 100;
/// With the longest verdict, the whole stays under 8 KB.
const MAX_BYTES: usize = 7950;

#[derive(Default)]
struct Found {
    inquiries: Vec<PathBuf>,
    /// The files that are left out, and why.
    ignored: Vec<(PathBuf, anyhow::Error)>,
}

/// Returns the text to print.
pub fn run(folder: &Path) -> Result<String> {
    let mut found = Found::default();
    found.search(folder, MAX_DEPTH).with_context(|| format!("cannot read {}", folder.display()))?;
    found.sort_by_age();
    let mut verdict = None;
    while verdict.is_none() {
        let Some(inquiry) = found.inquiries.pop() else { break };
        verdict = found.judge(&inquiry)?;
    }
    let name = |path: &Path| {
        let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        shortened(&Plain(&path), MAX_NAME_BYTES)
    };
    found.ignored.sort_by(|one, other| one.0.cmp(&other.0));
    let ignored = found.ignored.iter().map(|(path, why)| format!("left out {}: {why}", name(path)));
    let earlier =
        found.inquiries.iter().rev().map(|it| format!("an earlier verdict is in {}", name(it)));
    let notes =
        [first_few(ignored, "files are left out"), first_few(earlier, "are earlier")].concat();
    let nothing = || anyhow!("{} holds no report{}", folder.display(), notes);
    let verdict = verdict.ok_or_else(nothing)?.to_string();
    Ok(shortened(&verdict, MAX_BYTES - notes.len()) + &notes)
}

fn first_few(mut lines: impl ExactSizeIterator<Item = String>, rest: &str) -> String {
    let text: String = lines.by_ref().take(MAX_NAMED).map(|line| format!("\n{line}")).collect();
    if lines.len() == 0 { text } else { format!("{text}\n{} more {rest}", lines.len()) }
}

impl Found {
    fn search(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let paths = files::list(folder)?;
        let starts = |it: &Path, start: &[u8]| {
            it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(start))
        };
        let is_answer = |it: &PathBuf| starts(it, b"rank-");
        let is_inner =
            |it: &PathBuf| (starts(it, b"job-") || number_of(it).is_some()) && it.is_dir();
        if paths.iter().any(is_answer) && (depth == 0 || !paths.iter().any(is_inner)) {
            self.inquiries.push(folder.into());
            return Ok(());
        }
        for path in paths.into_iter().filter(|it| !it.ends_with(ROSTER)) {
            let searched = match depth.checked_sub(1).filter(|_| path.is_dir()) {
                Some(depth) => self.search(&path, depth),
                None => Err(anyhow!("it is no part of a verdict")),
            };
            self.ignored.extend(searched.err().map(|why| (path, why)));
        }
        Ok(())
    }

    /// Puts the latest inquiry last. Files' times only settle ties, since a copy changes them.
    fn sort_by_age(&mut self) {
        let modified = |it: &Path| it.metadata().and_then(|it| it.modified()).ok();
        let mut ends_of_jobs = BTreeMap::new();
        for inquiry in &self.inquiries {
            let closed = files::read::<Closing>(&inquiry.join(CLOSING)).ok();
            let closed = closed.and_then(|it| humantime::parse_rfc3339(&it.time).ok());
            let end = ends_of_jobs.entry(inquiry.parent().map(Path::to_owned)).or_insert(None);
            *end = closed.or_else(|| modified(inquiry)).max(*end);
        }
        self.inquiries.sort_by_cached_key(|it| {
            let job = it.parent().map(Path::to_owned);
            (ends_of_jobs[&job], it.parent().and_then(modified), job, number_of(it))
        });
    }

    /// Returns `None` if no answer can be read.
    fn judge(&mut self, inquiry: &Path) -> Result<Option<Report>> {
        let path = inquiry.join(CLOSING);
        let closing = path.exists().then(|| files::read::<Closing>(&path));
        let closing = closing.and_then(|it| it.map_err(|why| self.ignored.push((path, why))).ok());
        let (time, absences) =
            closing.map(|it| (format!("{}, ", it.time), it.absences)).unwrap_or_default();
        let mut jobs = BTreeMap::<(String, u32), (Tally, Vec<PathBuf>)>::new();
        for path in files::list(inquiry)?.into_iter().filter(|it| !it.ends_with(CLOSING)) {
            let added = Answer::read(&path).and_then(|answer| {
                // A rank that was stopped answers once it is continued.
                let was_absent =
                    absences.get(&answer.rank).is_some_and(|it| it.cause != Cause::Unknown);
                ensure!(!was_absent, "it came after the verdict");
                let new = || (Tally::new(answer.size), Vec::new());
                let (tally, paths) =
                    jobs.entry((answer.job.clone(), answer.size)).or_insert_with(new);
                ensure!(tally.add(answer), "that rank has another answer");
                paths.push(path.clone());
                Ok(())
            });
            self.ignored.extend(added.err().map(|why| (path, why)));
        }
        let mut jobs = Vec::from_iter(jobs.into_values());
        jobs.sort_by_key(|(tally, _)| tally.answered());
        let Some((mut tally, _)) = jobs.pop() else { return Ok(None) };
        let foreign = jobs.into_iter().flat_map(|(_, paths)| paths);
        self.ignored.extend(foreign.map(|path| (path, anyhow!("it is another job's"))));
        tally.absences = absences;
        let start =
            |headline| Report::new(&format!("cuda-event [{time}{}] {headline}", inquiry.display()));
        Ok(Some(verdict::word(&tally, start)))
    }
}
