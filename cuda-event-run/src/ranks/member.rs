//! The thread that takes part in its job's inquiries. It may block on a folder for any time, so
//! whoever waits for it has a deadline.

use super::absences::{self, Roster, Survey};
use super::folder::{Folder, Inquiry, file_of};
use super::job::Job;
use super::peer_waits::is_wait_for_peers;
use super::place::Activity;
use super::stored::{Absence, Answer, Cause, Closing};
use super::tally::Tally;
use super::{files, verdict};
use crate::{output, sync};
use anyhow::{Result, bail, ensure};
use cuda_event::internal::Watch;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant, SystemTime};

const PERIOD_ON_ONE_HOST: Duration = Duration::from_millis(50);
const MIN_SHARED_PERIOD: Duration = Duration::from_secs(1);
/// So a job of any size looks at a shared folder at most 500 times a second.
const PERIOD_FOR_EACH_RANK: Duration = Duration::from_millis(2);
/// How long a rank has for its answer, once it has looked.
const TIME_TO_ANSWER: Duration = Duration::from_secs(3);
/// A rank that has faulted is about to exit, and its launcher will then kill the others.
const TIME_AFTER_A_FAULT: Duration = Duration::from_millis(250);
/// A verdict covers the faults that follow it this soon, since one mistake often hits many ranks.
const SAME_FAULT: Duration = Duration::from_secs(10);

/// What has become of a trouble that was handed to the job.
pub enum Outcome {
    /// This process has printed a verdict.
    Judged,
    /// Another's verdict has covered it.
    Covered,
    /// No other rank has anything to add, or the error has kept us from asking.
    Alone(Option<String>),
}

enum Message {
    Trouble(Box<Answer>, Sender<Outcome>),
    /// It is dropped once the exit has been noted.
    Exit(#[expect(dead_code)] Sender<()>),
}

pub struct Member {
    messages: Sender<Message>,
    /// The longest that an outcome should take. That allows for one judge that dies.
    pub patience: Duration,
}

#[derive(Clone, Copy)]
struct Times {
    period: Duration,
    for_answers: Duration,
    for_verdict: Duration,
}

struct Thread {
    job: Job,
    times: Times,
    watch: Watch,
    ask_watchdog: fn() -> Option<Answer>,
    folder: Folder,
    roster: Option<Roster>,
    first_survey: Survey,
    is_helper: bool,
    last: Option<Answered>,
}

struct Answered {
    inquiry: Inquiry,
    at: Instant,
    activity: Activity,
}

impl Member {
    /// Returns `None` for a process that has no peers to ask, and nowhere to keep a report.
    pub fn start(
        job: Job,
        shared: Option<PathBuf>,
        watch: Watch,
        ask_watchdog: fn() -> Option<Answer>,
    ) -> Option<Self> {
        (job.size > 1 || shared.is_some()).then_some(())?;
        let times = Times::new(job.size, shared.is_some());
        let (messages, inbox) = channel();
        // If our thread started the printer, that would lack the program's descriptors too.
        output::start();
        sync::spawn("cuda-event-rank", move || {
            leave_the_programs_descriptors();
            Thread::new(job, shared.as_deref(), times, watch, ask_watchdog).run(&inbox)
        })?;
        Some(Self { messages, patience: 2 * times.for_verdict })
    }

    pub fn tell(&self, answer: Answer) -> Receiver<Outcome> {
        let (sender, outcome) = channel();
        let _ = self.messages.send(Message::Trouble(Box::new(answer), sender));
        outcome
    }

    /// Returns once all that it was told has its outcome, or after `limit`.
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

impl Times {
    fn new(size: u32, is_shared: bool) -> Self {
        let for_size = PERIOD_FOR_EACH_RANK * size * u32::from(is_shared);
        let period = if is_shared { for_size.max(MIN_SHARED_PERIOD) } else { PERIOD_ON_ONE_HOST };
        let for_answers = period + TIME_TO_ANSWER;
        Self {
            period,
            for_answers,
            for_verdict: for_answers + Duration::from_secs(1) + 2 * for_size,
        }
    }

    fn nap(&self) {
        std::thread::sleep(self.period / 10);
    }
}

impl Thread {
    fn new(
        job: Job,
        shared: Option<&Path>,
        times: Times,
        watch: Watch,
        ask_watchdog: fn() -> Option<Answer>,
    ) -> Self {
        let first_survey = Survey::take(&job);
        let is_helper = first_survey.shows_us_as_a_helper(job.rank);
        let folder = Folder::new(&job, shared);
        let join = || folder.make().and_then(|()| Roster::join(folder.roster(), job.rank));
        let tell =
            |error| output::print(watch.report(format!("--reports is of no use: {error:#}")));
        let has_roster = folder.is_shared && job.size > 1 && !is_helper;
        let roster = has_roster.then(|| join().map_err(tell).ok()).flatten();
        Self {
            job,
            times,
            watch,
            ask_watchdog,
            folder,
            roster,
            first_survey,
            is_helper,
            last: None,
        }
    }

    fn run(mut self, inbox: &Receiver<Message>) {
        loop {
            let period = if self.job.size > 1 { self.times.period } else { Duration::MAX };
            match inbox.recv_timeout(period) {
                Ok(Message::Trouble(answer, outcome)) => {
                    let failed = |error| Outcome::Alone(Some(format!("{error:#}")));
                    let _ =
                        outcome.send(self.settle(with_peer_wait(*answer)).unwrap_or_else(failed));
                }
                Err(RecvTimeoutError::Timeout) => self.answer_any_inquiry(),
                _exit => {
                    let roster = self.roster.as_ref().filter(|_| !self.is_helper);
                    let _ = roster.map(|roster| roster.note(self.job.rank, Cause::Exited));
                    return;
                }
            }
        }
    }

    /// The rank's own process may have started CUDA after we did.
    fn survey(&mut self) -> Option<Survey> {
        let survey = Survey::take(&self.job);
        self.is_helper |= survey.shows_us_as_a_helper(self.job.rank);
        (!self.is_helper).then_some(survey)
    }

    fn answer_any_inquiry(&mut self) {
        let Some(inquiry) = self.folder.new_inquiry() else { return };
        if let Some(answer) = self.survey().and_then(|_| (self.ask_watchdog)()) {
            // The inquiry may be over by now.
            let _ = self.answer(inquiry, &with_peer_wait(answer));
        }
    }

    fn answer(&mut self, inquiry: Inquiry, answer: &Answer) -> Result<()> {
        files::write(&inquiry.path.join(file_of(answer.rank)), answer)?;
        self.last = Some(Answered { inquiry, at: Instant::now(), activity: answer.activity() });
        Ok(())
    }

    fn settle(&mut self, answer: Answer) -> Result<Outcome> {
        let Some(survey) = self.survey() else { return Ok(Outcome::Alone(None)) };
        if let Some(rank) = survey.disputed_rank() {
            bail!("several processes on this host claim to be rank {rank} of this job");
        }
        // An inquiry that we have slept through says nothing about us.
        match self.folder.new_inquiry().filter(|it| !self.folder.is_closed(it)) {
            Some(inquiry) => self.answer(inquiry, &answer)?,
            None => _ = self.last.take_if(|last| !last.stands_for(&answer)),
        }
        for _ in 0..3 {
            if self.is_covered(&answer) {
                return Ok(Outcome::Covered);
            }
            let (inquiry, is_ours) = self.folder.open()?;
            self.answer(inquiry, &answer)?;
            if let Some(last) = self.last.take_if(|_| is_ours) {
                let outcome = self.judge(&last.inquiry, &survey, answer.activity());
                self.last = matches!(outcome, Ok(Outcome::Judged)).then_some(last);
                return outcome;
            }
        }
        bail!("the ranks that should have given a verdict have not")
    }

    /// Waits for the verdict of the inquiry that we answered last.
    fn is_covered(&self, answer: &Answer) -> bool {
        let Some(Answered { inquiry, at, .. }) = &self.last else { return false };
        if answer.activity() == Activity::Faulted && self.folder.is_shared {
            let _ = files::write(&inquiry.path.join(file_of(answer.rank)), answer);
        }
        while !self.folder.is_closed(inquiry) {
            if at.elapsed() > self.times.for_verdict {
                return false;
            }
            self.times.nap();
        }
        true
    }

    fn judge(&mut self, inquiry: &Inquiry, survey: &Survey, own: Activity) -> Result<Outcome> {
        let is_hurried = own == Activity::Faulted;
        let patience = if is_hurried { TIME_AFTER_A_FAULT } else { self.times.for_answers };
        let (mut tally, unreadable) = self.gather(inquiry, survey, patience)?;
        let survey = Survey::take(&self.job);
        let absence = |rank| {
            let absence = self.absence(&survey, rank);
            let is_unknown = unreadable.contains(&inquiry.path.join(file_of(rank)))
                || is_hurried && absence.cause == Cause::Silent;
            (!is_unknown).then_some((rank, absence))
        };
        let absences = BTreeMap::from_iter(tally.missing().filter_map(absence));
        let out_of_reach = absences.values().filter(|it| it.cause == Cause::OutOfReach);
        let is_alone = out_of_reach.count() + 1 == self.job.size as usize;
        tally.explain_absences(absences.clone());
        if !is_alone {
            output::print(verdict::word(&tally, |headline| self.watch.report(headline)));
            // The other ranks may abort as soon as the inquiry is closed.
            output::flush();
        }
        let time = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH));
        let closed = self.folder.close(inquiry, &Closing { time: time.to_string(), absences });
        if is_alone { closed.map(|()| Outcome::Alone(None)) } else { Ok(Outcome::Judged) }
    }

    /// Returns the answers, and the files that could not be read.
    fn gather(
        &self,
        inquiry: &Inquiry,
        survey: &Survey,
        patience: Duration,
    ) -> Result<(Tally, HashSet<PathBuf>)> {
        let is_expected = |rank: &u32| match survey.may_answer(*rank) {
            Some(false) if self.folder.is_shared => {
                survey.absence(&self.first_survey, &self.job, *rank).is_none()
            }
            may_answer => may_answer != Some(false),
        };
        let mut expected = Vec::from_iter((0..self.job.size).filter(is_expected));
        let (began, mut tally, mut seen) =
            (Instant::now(), Tally::new(self.job.size), HashSet::new());
        loop {
            let is_last_look = began.elapsed() >= patience;
            for path in files::list(&inquiry.path)?.into_iter().filter(|it| seen.insert(it.clone()))
            {
                let is_ours = |it: &Answer| it.job == self.job.name && it.size == self.job.size;
                Answer::read(&path).ok().filter(is_ours).map(|answer| tally.add(answer));
            }
            expected.retain(|rank| !tally.has(*rank));
            if expected.is_empty() || is_last_look {
                ensure!(tally.has(self.job.rank), "our own answer cannot be read back");
                return Ok((tally, seen));
            }
            self.times.nap();
        }
    }

    fn absence(&self, survey: &Survey, rank: u32) -> Absence {
        let seen = survey.absence(&self.first_survey, &self.job, rank);
        let noted = self.roster.as_ref().and_then(|roster| roster.absence(rank));
        let cause = if self.folder.is_shared { Cause::Silent } else { Cause::OutOfReach };
        absences::combine(seen, noted).unwrap_or(Absence { cause, process: None })
    }
}

impl Answered {
    /// Whether the rank stood then as it does now, so that a new verdict would add nothing.
    fn stands_for(&self, answer: &Answer) -> bool {
        let age = self.at.elapsed();
        match answer.activity() {
            Activity::Faulted => age < SAME_FAULT,
            activity => activity == self.activity && age.as_secs_f64() < answer.seconds(),
        }
    }
}

fn with_peer_wait(answer: Answer) -> Answer {
    let waits_for_peers = answer.main_thread().is_some_and(|it| is_wait_for_peers(&it.stack));
    Answer { waits_for_peers, ..answer }
}
