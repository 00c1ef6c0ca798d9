//! The thread that takes part in its job's inquiries. It may block on a folder for any time, so
//! whoever waits for it has a deadline.

use super::folder::{Folder, Inquiry, file_of};
use super::job::Job;
use super::judge::Judge;
use super::peer_waits::waits_for_peers;
use super::place::Activity;
use super::roster::Roster;
use super::stored::{Answer, Cause, Closing};
use super::survey::Survey;
use super::times::{BRIEF_WAIT, Times};
use super::{files, verdict};
use crate::queues::Context;
use crate::{output, sync};
use anyhow::{Result, bail, ensure};
use cuda_event::internal::Watch;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

/// A verdict covers the faults that follow it this soon, since one mistake often hits many ranks.
/// If its trouble was fatal, it covers the waits that begin this soon, or within the limit.
const AFTERMATH: Duration = Duration::from_secs(10);
/// We can tell that a neighbour has died only if we have seen it alive, and it may start late or be
/// blocked during a survey. So we survey again, at times that double to keep the cost down.
const SECOND_SURVEY_AFTER: Duration = Duration::from_secs(1);
const MAX_INQUIRIES: usize = 3;
/// Each rank may have a log of its own.
const JUDGED_ELSEWHERE: &str =
    "this rank is held up: see the output of rank 0, or else of the others";

/// What has become of a trouble that was handed to the job.
pub enum Outcome {
    /// It has led to a verdict, so this process tells of its end.
    Raised,
    /// The verdict on another trouble has covered it.
    Covered,
    /// No other rank has anything to add, or the error has kept us from asking.
    Alone(Option<String>),
}

enum Message {
    Trouble {
        answer: Box<Answer>,
        is_fatal: bool,
        sender: Sender<Outcome>,
    },
    /// It is dropped once the exit has been noted.
    Exit(#[expect(dead_code)] Sender<()>),
}

pub struct Member {
    messages: Sender<Message>,
    /// The longest that an outcome should take. That allows for one judge that dies.
    pub patience: Duration,
    pub is_shared: bool,
    awaits_verdict: Arc<AtomicBool>,
}

struct Thread {
    job: Job,
    times: Times,
    watch: Watch,
    ask_watchdog: fn() -> Option<Answer>,
    folder: Folder,
    roster: Option<Roster>,
    survey: Survey,
    is_helper: bool,
    last: Option<Answered>,
    awaits_verdict: Arc<AtomicBool>,
}

struct Answered {
    inquiry: Inquiry,
    at: Instant,
    activity: Activity,
    is_fatal: bool,
    is_judged_by_us: bool,
}

impl Member {
    /// Returns `None` for a process that has no peers to ask, and nowhere to keep a report.
    pub fn start(
        job: Job,
        shared: Option<PathBuf>,
        watch: Watch,
        ask_watchdog: fn() -> Option<Answer>,
    ) -> Option<Self> {
        let is_shared = shared.is_some();
        (job.size > 1 || is_shared).then_some(())?;
        let times = Times::new(job.size, is_shared);
        let (messages, inbox) = channel();
        let awaits_verdict = Arc::<AtomicBool>::default();
        let patience = 2 * times.for_verdict;
        let member = Self { messages, patience, is_shared, awaits_verdict: awaits_verdict.clone() };
        // If our thread started the printer, that would lack the program's descriptors too.
        output::start();
        sync::spawn("cuda-event-rank", move || {
            leave_the_programs_descriptors();
            let folder = Folder::new(&job, shared.as_deref());
            let (roster, survey, is_helper, last) = Default::default();
            Thread {
                job,
                times,
                watch,
                ask_watchdog,
                folder,
                roster,
                survey,
                is_helper,
                last,
                awaits_verdict,
            }
            .run(&inbox)
        })?;
        Some(member)
    }

    /// Whether this rank's answer has reached an inquiry that the thread is still busy with.
    pub fn awaits_verdict(&self) -> bool {
        self.awaits_verdict.load(SeqCst)
    }

    pub fn tell(&self, answer: Answer, is_fatal: bool) -> Receiver<Outcome> {
        let (sender, outcome) = channel();
        let _ = self.messages.send(Message::Trouble { answer: Box::new(answer), is_fatal, sender });
        outcome
    }

    /// Notes the exit. Returns once all that it was told has its outcome, or after `limit`.
    pub fn finish(&self, limit: Duration) {
        let (sender, done) = channel();
        let _ = self.messages.send(Message::Exit(sender));
        let _ = done.recv_timeout(limit);
    }
}

/// Gives this thread an empty table of descriptors, so that the program cannot close or inherit a
/// file that we have open for a moment. Linux can do so since 5.9.
fn leave_the_programs_descriptors() {
    // SAFETY: this thread owns no descriptor yet, and no other thread's table is changed.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}

impl Thread {
    fn run(mut self, inbox: &Receiver<Message>) {
        let has_peers = self.job.size > 1 && self.speaks_for_rank();
        if let Some(Err(error)) = has_peers.then(|| self.join()) {
            output::print(self.watch.report(format!("--reports is of no use: {error:#}")));
        }
        let (joined, mut survey_after) = (Instant::now(), SECOND_SURVEY_AFTER);
        loop {
            if has_peers && joined.elapsed() >= survey_after {
                self.survey.renew(&self.job);
                survey_after = 2 * joined.elapsed();
            }
            self.awaits_verdict.store(false, SeqCst);
            match inbox.recv_timeout(if has_peers { self.times.period } else { Duration::MAX }) {
                Ok(Message::Trouble { answer, is_fatal, sender }) => {
                    let failed = |error| Outcome::Alone(Some(format!("{error:#}")));
                    let _ = sender.send(self.settle(*answer, is_fatal).unwrap_or_else(failed));
                }
                Err(RecvTimeoutError::Timeout) => self.answer_any_inquiry(),
                _exit => {
                    let roster = self.roster.as_ref().filter(|_| !self.is_helper);
                    let _ = roster.map(|roster| roster.note_exit(self.job.rank));
                    return;
                }
            }
        }
    }

    fn join(&mut self) -> Result<()> {
        if self.folder.is_shared {
            self.folder.make()?;
            // The survey cannot show this if ranks set their variables themselves.
            self.is_helper = Roster::is_taken(&self.folder.roster(), self.job.rank);
            ensure!(!self.is_helper, "another process on this host is this rank of this job");
            self.roster = Some(Roster::join(self.folder.roster(), self.job.rank)?);
        } else {
            files::remove_leftovers();
        }
        Ok(())
    }

    /// This renews the survey, since the rank's own process may have started CUDA after we did.
    fn speaks_for_rank(&mut self) -> bool {
        if self.job.size > 1 {
            self.survey.renew(&self.job);
        }
        self.is_helper |= self.survey.shows_us_as_a_helper(self.job.rank);
        !self.is_helper
    }

    fn answer_any_inquiry(&mut self) {
        let Some(inquiry) = self.folder.new_inquiry() else { return };
        if !self.speaks_for_rank() {
            return;
        }
        // A wrapper may only have checked for a device, and left the rank's work to its child.
        let has_given_work = Context::all().iter().any(|context| context.operations() > 0);
        if !has_given_work && self.survey.shows_a_helper_of_ours(self.job.rank) {
            inquiry.abstain(self.job.rank);
        } else if let Some(answer) = (self.ask_watchdog)() {
            // The inquiry may be over by now.
            let _ = self.take_part(&inquiry, &self.completed(answer), false);
        }
    }

    /// Adds what the watchdog must not block for.
    fn completed(&self, answer: Answer) -> Answer {
        let neighbours = self.survey.absent_neighbours(&self.job);
        Answer { waits_for_peers: waits_for_peers(&answer), neighbours, ..answer }
    }

    fn settle(&mut self, answer: Answer, is_fatal: bool) -> Result<Outcome> {
        if !self.speaks_for_rank() {
            return Ok(Outcome::Alone(None));
        }
        if let Some(rank) = self.survey.disputed_rank() {
            bail!("several processes on this host claim to be rank {rank} of this job");
        }
        let answer = self.completed(answer);
        self.last.take_if(|last| !last.stands_for(&answer) && !last.is_fatal_before(&answer));
        // An inquiry that we have slept through says nothing about us.
        let mut new = self.folder.new_inquiry().filter(|it| !self.folder.is_closed(it));
        if new.is_none() && self.is_covered(&answer) {
            let is_told = self.last.as_ref().is_some_and(|last| last.stands_for(&answer));
            return Ok(if is_told { Outcome::Covered } else { Outcome::Alone(None) });
        }
        for _ in 0..MAX_INQUIRIES {
            self.awaits_verdict.store(false, SeqCst);
            let (inquiry, is_ours) =
                new.take().map_or_else(|| self.folder.open(is_fatal), |it| Ok((it, false)))?;
            let taken = self.take_part(&inquiry, &answer, is_ours);
            // A rank that has answered would take the inquiry's removal for a verdict.
            if taken.is_err() && is_ours && !inquiry.has_answers() {
                self.folder.abandon(&inquiry);
            }
            taken?;
            if self.last.is_none() {
                return Ok(Outcome::Alone(None));
            }
            if self.is_covered(&answer) {
                if is_ours && self.last.as_ref().is_some_and(|last| !last.is_judged_by_us) {
                    output::print(self.watch.report(JUDGED_ELSEWHERE));
                }
                return Ok(if is_ours { Outcome::Raised } else { Outcome::Covered });
            }
        }
        bail!("the ranks that should have given a verdict have not")
    }

    /// Answers, and judges the inquiry if that falls to us.
    fn take_part(&mut self, inquiry: &Inquiry, answer: &Answer, is_ours: bool) -> Result<()> {
        let is_fatal = inquiry.is_fatal();
        files::write(&inquiry.path.join(file_of(answer.rank)), answer)
            .inspect_err(|_| inquiry.abstain(answer.rank))?;
        self.awaits_verdict.store(true, SeqCst);
        let (at, activity) = (Instant::now(), answer.activity());
        self.last = Some(Answered {
            inquiry: inquiry.clone(),
            at,
            activity,
            is_fatal,
            is_judged_by_us: false,
        });
        let is_hurried = activity == Activity::Faulted;
        let can_print = self.job.size == 1 || output::is_usable();
        // Many launchers show only rank 0's output, so that rank gets the first chance.
        let turn = match (can_print, is_ours) {
            (true, _) if self.job.rank == 0 || is_ours && is_hurried => 0,
            (true, true) => 1,
            (true, false) => 2,
            (false, true) => 4,
            (false, false) => return Ok(()),
        };
        while at.elapsed() < turn * (self.times.period + BRIEF_WAIT)
            && !self.folder.has_judge(inquiry)
        {
            std::thread::sleep(self.times.period / 10);
        }
        let may_judge = self.survey.disputed_rank().is_none();
        if may_judge && self.folder.claim(inquiry) {
            self.judge(inquiry, is_hurried)
        } else {
            Ok(())
        }
    }

    /// Waits for the verdict of the inquiry that we answered last.
    fn is_covered(&self, answer: &Answer) -> bool {
        let Some(Answered { inquiry, at, is_judged_by_us, .. }) = &self.last else { return false };
        if answer.activity() == Activity::Faulted && self.folder.is_shared {
            let _ = files::write(&inquiry.path.join(file_of(answer.rank)), answer);
        }
        self.awaits_verdict.store(true, SeqCst);
        while !is_judged_by_us && !self.folder.is_closed(inquiry) {
            if at.elapsed() > self.times.for_verdict {
                return false;
            }
            std::thread::sleep(self.times.period / 10);
        }
        true
    }

    /// If all other ranks are out of reach, this prints nothing and forgets the inquiry.
    fn judge(&mut self, inquiry: &Inquiry, is_hurried: bool) -> Result<()> {
        let Self { job, times, survey, roster, folder, .. } = self;
        let (times, roster, is_shared) = (*times, roster.as_ref(), folder.is_shared);
        let tally = Judge { job, inquiry, is_shared, times, survey, roster }.hear(is_hurried)?;
        let out_of_reach = tally.absences.values().filter(|it| it.cause == Cause::OutOfReach);
        if out_of_reach.count() + 1 == self.job.size as usize {
            self.last = None;
            return self.folder.close(inquiry, &Closing::now(tally.absences));
        }
        output::print(verdict::word(&tally, |headline| self.watch.report(headline)));
        // The other ranks may abort as soon as the inquiry is closed.
        output::flush();
        self.last.iter_mut().for_each(|last| last.is_judged_by_us = true);
        // If this fails, another rank gives the verdict again.
        let _ = self.folder.close(inquiry, &Closing::now(tally.absences));
        Ok(())
    }
}

impl Answered {
    /// Whether neither a new verdict nor the rank's own report would add anything.
    fn stands_for(&self, answer: &Answer) -> bool {
        match answer.activity() {
            Activity::Faulted => self.at.elapsed() < AFTERMATH,
            Activity::Waiting if self.is_fatal => self.is_fatal_before(answer),
            activity => activity == self.activity && self.seconds_until_stop(answer) < 0.0,
        }
    }

    /// Whether a new verdict could blame the ranks that this one's trouble has ended.
    fn is_fatal_before(&self, answer: &Answer) -> bool {
        let aftermath = answer.limit_seconds.max(AFTERMATH.as_secs_f64());
        let is_fault = answer.activity() == Activity::Faulted;
        self.is_fatal && !is_fault && self.seconds_until_stop(answer) < aftermath
    }

    fn seconds_until_stop(&self, answer: &Answer) -> f64 {
        self.at.elapsed().as_secs_f64() - answer.still_seconds
    }
}
