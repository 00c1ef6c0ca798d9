//! The watchdog's loop, which makes every report.

use super::dump::Dumps;
use super::reporter::{Reporter, Subject};
use super::requests::{self, FailedCall, Purpose, Request};
use super::search::Search;
use super::silence::{Change, Silence};
use super::threads::Waiter;
use super::{abort, causes, describe};
use crate::queues::{Context, faults};
use crate::ranks::status::Question;
use crate::ranks::{Answer, Job, Member};
use crate::settings::Settings;
use crate::state::{Fault, Kind, Operation, State, Trouble};
use crate::waits::totals;
use crate::{output, sync, wording};
use cuda_event::internal::{Watch, can_show_late};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

struct Watchdog {
    settings: &'static Settings,
    watch: Watch,
    stalls: Search,
    silence: Silence,
    dumps: Option<Dumps>,
    job: Job,
    question: Option<Question>,
    reporter: Reporter,
    /// The time of the last look.
    now: Duration,
    /// The last fault, while its context lasts.
    fault: Option<(State, Fault)>,
}

/// Returns whether the thread could be started.
pub fn start(settings: &'static Settings) -> bool {
    let stall = settings.stall_limit();
    // The environment is read here, since the program may be changing it later.
    let watch = Watch::new(settings.silence.map_or(stall, |silence| silence.min(stall)));
    let (job, requests) = (Job::of_this_process(), requests::open());
    let member =
        Member::start(job.clone(), settings.reports.clone(), watch.clone(), requests::answer);
    let watchdog = Watchdog {
        settings,
        stalls: Search::new(stall, watch.period()),
        watch,
        silence: Silence::new(settings.silence),
        dumps: settings.dump.then(Dumps::new).flatten(),
        job,
        question: Question::to_this_process(),
        reporter: Reporter::new(member),
        now: Duration::ZERO,
        fault: None,
    };
    sync::spawn("cuda-event-stall", move || watchdog.run(&requests)).is_some()
}

impl Watchdog {
    fn run(mut self, requests: &Receiver<Request>) {
        loop {
            let request = requests.recv_timeout(self.watch.period()).ok();
            let purpose = request.as_ref().map(|request| &request.purpose);
            self.dumps.iter_mut().for_each(Dumps::take_pipe);
            self.look_for_fault(if let Some(Purpose::Fault(call)) = purpose {
                Some(call)
            } else {
                None
            });
            self.now = self.watch.tick();
            let change = self.silence.look(self.now);
            let is_overdue = self.look_for_stalls() | self.act_on_silence(change);
            if let Some(Purpose::Answer(asker)) = purpose {
                let _ = asker.send(self.answer());
            }
            self.question.iter().for_each(|question| question.answer_if_asked(|| self.answer()));
            if let Some(Purpose::Exit) = purpose {
                self.reporter.finish();
                if self.settings.verbose {
                    output::print(self.watch.report(totals::summary()));
                }
                self.dumps = None;
                return output::flush();
            }
            if is_overdue && self.settings.abort {
                abort::begin();
            }
            if self.reporter.collect(Instant::now()) && abort::has_begun() {
                self.reporter.before_abort();
                abort::exit(&self.watch, self.dumps);
            }
        }
    }

    fn answer(&self) -> Answer {
        let (state, suspects) = self.stalls.standing(self.now);
        let still = self.silence.length(self.now).max(self.stalls.longest(self.now));
        let mut answer = Answer {
            still_seconds: still.as_secs_f64(),
            limit_seconds: self.watch.limit().as_secs_f64(),
            ..Answer::new(&self.job, state, suspects)
        };
        if let Some((state, fault)) = &self.fault {
            (answer.state.streams, answer.suspects) =
                (state.streams.clone(), fault.suspects.clone());
            answer.trouble = Some(Trouble::Fault(fault.clone()));
        }
        answer
    }

    fn report(&mut self, subject: Subject, state: &State, mut trouble: Trouble, is_fatal: bool) {
        let report = wording::report(|headline| self.watch.report(headline), state, &trouble);
        let mut answer = self.reporter.has_job().then(|| self.answer());
        if let Some(answer) = &mut answer {
            if let Trouble::Stall { suspects, .. } = &mut trouble {
                // They must refer to the answer's own streams.
                suspects.clone_from(&answer.suspects);
            }
            answer.trouble.get_or_insert(trouble);
        }
        self.reporter.report(subject, report, answer, is_fatal);
    }

    fn look_for_fault(&mut self, call: Option<&FailedCall>) {
        self.fault.take_if(|_| !Context::all().iter().any(|it| it.has_faulted.load(SeqCst)));
        let returned = call.map(|call| call.returned);
        let Some(fault) = faults::gather(returned) else { return };
        let reading = self.dumps.as_mut().map(Dumps::read);
        let dumped = reading.iter().flatten().next().map_or(&[][..], |(_, names)| names);
        let mut suspects = describe::suspects(&fault.streams, causes::of_fault(&fault, dumped));
        if can_show_late(fault.code) {
            describe::add_finished_launches(&mut suspects, &fault.streams);
        }
        let failed_call = call.map(|call| Operation {
            kind: Kind::Other,
            name: describe::plain_name(call.name).into(),
            origin: describe::origin(&call.origin),
        });
        let dump = reading.map(|reading| reading.map(|(dump, _)| dump));
        let state = State { streams: describe::streams(&fault.streams), threads: Vec::new() };
        let fault = Fault { code: fault.code.0, suspects, failed_call, dump };
        self.fault = Some((state.clone(), fault.clone()));
        self.report(Subject::Fault, &state, Trouble::Fault(fault), true);
        output::flush();
        faults::dismiss(returned);
    }

    /// Returns whether `--abort` should act.
    fn look_for_stalls(&mut self) -> bool {
        let findings = self.stalls.look(self.now);
        for Waiter { thread, call, first_seen, .. } in findings.ended {
            let (call, age) = (describe::plain_name(call), self.now - first_seen);
            let ending = format!("the stall has ended: thread {thread} waited {age:.1?} in {call}");
            self.reporter.report_end(Subject::Stall(thread), self.watch.report(ending));
        }
        let is_overdue = findings.is_certain && self.settings.stall.is_some();
        for (state, trouble) in findings.stalls {
            let waiter = state.threads.first().map_or(0, |thread| thread.name.id);
            self.report(Subject::Stall(waiter), &state, trouble, is_overdue && self.settings.abort);
        }
        is_overdue
    }

    /// Returns whether `--abort` should act.
    fn act_on_silence(&mut self, change: Option<Change>) -> bool {
        match change {
            Some(Change::HasLasted(time)) => {
                let trouble = Trouble::Silence { seconds: time.as_secs_f64() };
                self.report(
                    Subject::Silence,
                    &self.stalls.state(self.now),
                    trouble,
                    self.settings.abort,
                );
            }
            Some(Change::HasEnded(time)) => {
                let ending = format!("the silence has ended, after {time:.1?}");
                self.reporter.report_end(Subject::Silence, self.watch.report(ending));
            }
            None => {}
        }
        matches!(change, Some(Change::HasLasted(_)))
    }
}
