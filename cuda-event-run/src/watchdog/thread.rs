//! The watchdog's loop, which makes every report.

use super::abort::abort;
use super::dump::Dumps;
use super::requests::{self, FailedCall, Purpose, Request};
use super::search::Search;
use super::silence::{Change, Silence};
use super::{causes, describe};
use crate::queues::faults;
use crate::settings::Settings;
use crate::state::{Fault, Kind, Operation, State, Trouble};
use crate::waits::totals;
use crate::{output, sync, wording};
use cuda_event::internal::Watch;
use std::sync::mpsc::Receiver;
use std::time::Duration;

struct Watchdog {
    settings: &'static Settings,
    watch: Watch,
    stalls: Search,
    silence: Option<Silence>,
    dumps: Option<Dumps>,
}

/// Returns whether the thread could be started.
pub fn start(settings: &'static Settings) -> bool {
    let stall = settings.stall_limit();
    // The environment is read here, since the program may be changing it later.
    let watch = Watch::new(settings.silence.map_or(stall, |silence| silence.min(stall)));
    let watchdog = Watchdog {
        settings,
        stalls: Search::new(stall, watch.period()),
        watch,
        silence: settings.silence.map(Silence::new),
        dumps: settings.dump.then(Dumps::new).flatten(),
    };
    let requests = requests::open();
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
            let now = self.watch.tick();
            let is_overdue = self.look_for_stalls(now) | self.look_for_silence(now);
            if let Some(Purpose::Exit) = purpose {
                if self.settings.verbose {
                    self.say(totals::summary());
                }
                self.dumps = None;
                return output::flush();
            }
            if is_overdue && self.settings.abort {
                abort(&self.watch, self.dumps);
            }
        }
    }

    fn say(&self, line: String) {
        output::print(self.watch.report(line));
    }

    fn report(&self, state: State, trouble: Trouble) {
        output::print(wording::report(&self.watch, &state, &trouble));
    }

    fn look_for_fault(&mut self, call: Option<&FailedCall>) {
        let returned = call.map(|call| call.returned);
        let Some(fault) = faults::gather(returned) else { return };
        let reading = self.dumps.as_mut().map(Dumps::read);
        let dumped = reading.iter().flatten().next().map_or(&[][..], |(_, names)| names);
        let suspects = describe::suspects(&fault.streams, causes::of_fault(&fault, dumped));
        let failed_call = call.map(|call| Operation {
            kind: Kind::Other,
            name: describe::plain_name(call.name).into(),
            origin: describe::origin(&call.origin),
        });
        let dump = reading.map(|reading| reading.map(|(dump, _)| dump));
        let state = State { streams: describe::streams(&fault.streams), threads: Vec::new() };
        self.report(
            state,
            Trouble::Fault(Fault { code: fault.code.0, suspects, failed_call, dump }),
        );
        output::flush();
        faults::dismiss(returned);
    }

    /// Returns whether `--abort` should act.
    fn look_for_stalls(&mut self, now: Duration) -> bool {
        let findings = self.stalls.look(now);
        for waiter in findings.ended {
            let (call, age) = (describe::plain_name(waiter.call), now - waiter.first_seen);
            self.say(format!(
                "the stall has ended: thread {} waited {age:.1?} in {call}",
                waiter.thread
            ));
        }
        findings.stalls.into_iter().for_each(|(state, trouble)| self.report(state, trouble));
        findings.is_certain && self.settings.stall.is_some()
    }

    /// Returns whether `--abort` should act.
    fn look_for_silence(&mut self, now: Duration) -> bool {
        let change = self.silence.as_mut().and_then(|silence| silence.look(now));
        match change {
            Some(Change::HasLasted(time)) => self
                .report(self.stalls.state(now), Trouble::Silence { seconds: time.as_secs_f64() }),
            Some(Change::HasEnded(time)) => {
                self.say(format!("the silence has ended, after {time:.1?}"))
            }
            None => {}
        }
        matches!(change, Some(Change::HasLasted(_)))
    }
}
