//! `cuda-event status`, and how a process answers it.
//!
//! A process answers whenever a folder with its name exists and is empty of answers.

use super::files::{self, Versioned};
use super::job::Job;
use super::processes::{self, Entry};
use super::stored::{Answer, Cause};
use super::verdict;
use crate::{settings, wording};
use anyhow::{Result, bail, ensure};
use cuda_event::internal::Report;
use serde::Serialize;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

const ANSWER: &str = "answer.json";
const PATIENCE: Duration = Duration::from_millis(850);
const CHECK_EVERY: Duration = Duration::from_millis(5);

/// The folder in which one process is asked.
pub struct Question(PathBuf);

#[derive(Serialize)]
struct Status {
    id: u32,
    name: String,
    rank: Option<u32>,
    answer: Option<Answer>,
    absence: Option<Cause>,
}

#[derive(Default)]
struct Variables {
    is_under_command: bool,
    rank: Option<u32>,
}

impl Question {
    /// Containers can share memory and yet have the same process ids.
    fn to(process: &Entry) -> Self {
        Self(files::on_this_host(&format!("process-{}-{}", process.id, process.started)))
    }

    pub fn to_this_process() -> Option<Self> {
        Entry::of(std::process::id()).as_ref().map(Self::to)
    }

    pub fn answer_if_asked(&self, answer: impl FnOnce() -> Answer) {
        if files::own_folder(&self.0).is_some() && !self.0.join(ANSWER).exists() {
            // The asker will say that we did not answer.
            let _ = files::write(&self.0.join(ANSWER), &answer());
        }
    }

    /// Another asker may withdraw the question at any time, so this puts it again.
    fn ask(&self) -> Result<Option<Answer>> {
        files::make_own_folder(&self.0)?;
        Ok(Answer::read(&self.0.join(ANSWER)).ok())
    }
}

/// Returns the text to print.
pub fn run(id: Option<u32>, as_json: bool) -> Result<String> {
    // A program may have hundreds of forked loaders.
    let is_incidental =
        |it: &Entry| it.id == std::process::id() || it.is_forked && !it.is_watched();
    let is_chosen = |it: &Entry| id.map_or(!is_incidental(it), |id| it.id == id);
    let deadline = Instant::now() + PATIENCE;
    let entries = Vec::from_iter(processes::all().into_iter().filter(is_chosen));
    let variables = Vec::from_iter(entries.iter().cloned().map(read_variables));
    let mut all = Vec::from_iter(entries.iter().map(Status::of));
    let asked = entries.iter().zip(&mut all).filter(|(_, it)| it.absence == Some(Cause::Silent));
    let mut asked = Vec::from_iter(asked.map(|(entry, status)| (Question::to(entry), status)));
    // An asker that was killed may have left an old answer.
    asked.iter().for_each(|(question, _)| files::remove(&question.0));
    let gathered = gather(&mut asked, deadline);
    asked.iter().for_each(|(question, _)| files::remove(&question.0));
    gathered?;
    let completed =
        all.into_iter().zip(entries).zip(variables).filter_map(|((it, entry), variables)| {
            if it.answer.is_some() {
                return Some(it);
            }
            let read = variables.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let Variables { is_under_command, rank } = read.unwrap_or_default();
            (is_under_command || entry.is_watched()).then_some(Status { rank, ..it })
        });
    let mut all = Vec::from_iter(completed);
    if let Some(id) = id.filter(|_| all.is_empty()) {
        ensure!(Entry::of(id).is_some(), "there is no process {id}");
        // `cuda-event profile` stays as the parent of its program.
        if let Some(child) = processes::all().iter().find(|it| it.parent == id && it.is_watched()) {
            bail!("process {id} does not run under the command, but its child {} does", child.id);
        }
        bail!("process {id} is another user's, or was not started by `cuda-event run`");
    }
    all.sort_by_key(|it| (it.absence == Some(Cause::NotStarted), it.rank, it.id));
    if as_json {
        return Ok(serde_json::to_string_pretty(&Versioned::new(all))?);
    }
    let texts = Vec::from_iter(all.iter().map(|status| status.report().to_string()));
    let nothing = "no process of this user runs under `cuda-event run` on this host";
    Ok(if all.is_empty() { nothing.into() } else { texts.join("\n") })
}

/// Reading them can block, if the process is stuck in the kernel.
fn read_variables(entry: Entry) -> Receiver<Variables> {
    let (sender, variables) = channel();
    let _ = std::thread::Builder::new().spawn(move || {
        let is_under_command = entry.environment()(settings::VARIABLE).is_some();
        let rank = Job::of(&entry).filter(|job| job.size > 1).map(|job| job.rank);
        sender.send(Variables { is_under_command, rank })
    });
    variables
}

fn gather(asked: &mut [(Question, &mut Status)], deadline: Instant) -> Result<()> {
    while Instant::now() < deadline && asked.iter().any(|(_, it)| it.answer.is_none()) {
        std::thread::sleep(CHECK_EVERY);
        for (question, status) in asked.iter_mut().filter(|(_, it)| it.answer.is_none()) {
            if let Some(answer) = question.ask()? {
                status.rank = (answer.size > 1).then_some(answer.rank);
                (status.answer, status.absence) = (Some(answer), None);
            }
        }
    }
    Ok(())
}

impl Status {
    fn of(entry: &Entry) -> Self {
        let cause = if entry.is_watched() { Cause::Silent } else { Cause::NotStarted };
        let absence = Some(if entry.is_stopped { Cause::Stopped } else { cause });
        Self { id: entry.id, name: entry.name.clone(), rank: None, answer: None, absence }
    }

    fn report(&self) -> Report {
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        let start =
            |rest: &str| Report::new(&format!("process {} ({}){rank}: {rest}", self.id, self.name));
        let Some(Answer { state, still_seconds, trouble, .. }) = &self.answer else {
            return match self.absence {
                Some(Cause::NotStarted) | None => start("has not started CUDA under the command"),
                Some(cause) => start(verdict::absence(cause)),
            };
        };
        let device = match state.streams.len() {
            _ if *still_seconds < 1.0 && trouble.is_none() => {
                "its device has had work within the last second".into()
            }
            0 => format!("its device has been idle for {still_seconds:.1}s"),
            _ => format!("its device has made no progress for {still_seconds:.1}s"),
        };
        match trouble {
            Some(fault) => {
                start(&wording::headline(state, fault)).lines(wording::body(state, fault))
            }
            None => start(&device).lines(wording::stream_lines(state)),
        }
        .lines(wording::thread_lines(state.threads.iter(), wording::LONG_STACK))
    }
}
