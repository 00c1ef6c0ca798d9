//! Prints each trouble's report, unless the job gives one verdict in its place.

use crate::output;
use crate::ranks::{Answer, Member, Outcome};
use cuda_event::internal::Report;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The longest that a fault or an exit is held up for the job's sake.
const MAX_DELAY: Duration = Duration::from_millis(400);
/// The longest that a report is held back while the rank's answer is not in the job's folder.
const TIME_TO_REACH_FOLDER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// By the thread that waits.
    Stall(u32),
    Silence,
    Fault,
}

pub struct Reporter {
    member: Option<Member>,
    pending: Vec<Pending>,
    /// The troubles that another process has told of, and whose ends it will tell of too.
    covered: Vec<Subject>,
}

struct Pending {
    subject: Subject,
    /// `None` if it has been printed.
    report: Option<Report>,
    ending: Option<Report>,
    outcome: Receiver<Outcome>,
    deadline: Instant,
    /// When the trouble was told, or else the rank was last seen to await a verdict.
    last_progress: Instant,
}

impl Reporter {
    pub fn new(member: Option<Member>) -> Self {
        Self { member, pending: Vec::new(), covered: Vec::new() }
    }

    pub fn has_job(&self) -> bool {
        self.member.is_some()
    }

    /// `answer` is for the job, if there is one. A trouble is fatal if it ends the process's work.
    pub fn report(
        &mut self,
        subject: Subject,
        report: Report,
        answer: Option<Answer>,
        is_fatal: bool,
    ) {
        let Some((member, answer)) = self.member.as_ref().zip(answer) else {
            return output::print(report);
        };
        let mut report = Some(report);
        if subject == Subject::Fault || answer.size == 1 {
            report.take().into_iter().for_each(output::print);
        }
        let (outcome, last_progress) = (member.tell(answer, is_fatal), Instant::now());
        let deadline = last_progress + member.patience;
        self.pending.push(Pending {
            subject,
            report,
            ending: None,
            outcome,
            deadline,
            last_progress,
        });
        if subject == Subject::Fault {
            // Once the program has its error, it may be gone at any moment.
            self.collect(Instant::now() + MAX_DELAY);
        }
    }

    pub fn report_end(&mut self, subject: Subject, ending: Report) {
        let is_open = |it: &&mut Pending| it.subject == subject && it.ending.is_none();
        if let Some(pending) = self.pending.iter_mut().find(is_open) {
            pending.ending = Some(ending);
        } else if let Some(index) = self.covered.iter().position(|it| *it == subject) {
            self.covered.swap_remove(index);
        } else {
            output::print(ending);
        }
    }

    /// Acts on the outcomes that arrive by `until`. Returns whether none is still to come.
    pub fn collect(&mut self, until: Instant) -> bool {
        for mut pending in std::mem::take(&mut self.pending) {
            if self.member.as_ref().is_some_and(Member::awaits_verdict) {
                pending.last_progress = Instant::now();
            }
            let deadline = pending.deadline.min(pending.last_progress + TIME_TO_REACH_FOLDER);
            match pending.outcome.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(outcome) => self.conclude(pending, outcome),
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {
                    self.pending.push(pending)
                }
                Err(_) => {
                    let cause = "the folder or the other ranks have not answered in time";
                    self.conclude(pending, Outcome::Alone(Some(cause.into())))
                }
            }
        }
        self.pending.is_empty()
    }

    fn conclude(&mut self, Pending { subject, report, ending, .. }: Pending, outcome: Outcome) {
        match (outcome, report) {
            (Outcome::Covered, Some(_)) => {
                return self.covered.extend(ending.is_none().then_some(subject));
            }
            (Outcome::Alone(cause), Some(report)) => {
                output::print(report.lines(cause.map(|it| format!("there is no verdict: {it}"))))
            }
            (Outcome::Alone(Some(cause)), None) => output::print(Report::new(&format!(
                "cuda-event: that report went no further: {cause}"
            ))),
            _ => {}
        }
        ending.into_iter().for_each(output::print);
    }

    /// Notes the exit in a shared folder.
    pub fn before_abort(&self) {
        self.member.iter().filter(|it| it.is_shared).for_each(|it| it.finish(MAX_DELAY));
    }

    pub fn finish(&mut self) {
        // A healthy rank on one host has nothing to wait for.
        let has_work =
            |it: &&Member| it.is_shared || it.awaits_verdict() || !self.pending.is_empty();
        self.member.iter().filter(has_work).for_each(|member| member.finish(MAX_DELAY));
        self.collect(Instant::now());
        for pending in std::mem::take(&mut self.pending) {
            self.conclude(pending, Outcome::Alone(None));
        }
    }
}
