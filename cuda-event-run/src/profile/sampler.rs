//! The thread that takes the samples and saves them.

use super::findings::Findings;
use super::notes::{DEVICES, IS_SAMPLING, NEW_DRAINS};
use super::plan::{FINISHED, Plan, RECORDING, replace_file};
use crate::driver::Relaxed;
use crate::queues::follower::NEEDS_EVERY_EVENT;
use crate::sync::{self, lock, shielded};
use crate::{output, settings};
use cuda_event::internal::Watch;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use std::{fs, io};

pub const THREAD_NAME: &str = "cuda-event-idle";

/// Each sleep is random, so that no loop of the program's can stay in step with the samples.
const SLEEP_MICROS: Range<u64> = 100..1700;
/// The sleep until the first launch, and during `--skip`.
const REST: Duration = Duration::from_millis(2);
/// A longer time between samples is left out, since the process was stopped.
const MAX_INTERVAL: Duration = Duration::from_millis(500);
/// A process can end with no warning. It then loses at most a twentieth of its run, within these bounds.
const SAVE_PERIOD: Range<Duration> = Duration::from_millis(20)..Duration::from_secs(2);
const MAX_DELAY_OF_EXIT: Duration = Duration::from_secs(2);

/// It takes a sender, which the thread drops once it has saved.
static EXITS: OnceLock<Sender<Sender<()>>> = OnceLock::new();

struct Sampler {
    plan: Plan,
    watch: Watch,
    /// The recording's, with no extension.
    path: PathBuf,
    findings: Findings,
    exits: Receiver<Sender<()>>,
    exit: Option<Sender<()>>,
}

/// Starts the thread if a profile is wanted. Returns false if it could not be started.
pub fn start() -> bool {
    let Some(plan) = Plan::inherited() else { return true };
    // A process that calls `exec` keeps its id.
    let name = format!("{}-{:x}", std::process::id(), fastrand::u64(..));
    let (sender, exits) = channel();
    let sampler = Sampler {
        path: Path::new(&plan.folder).join(name),
        plan,
        watch: Watch::new(settings::inherited().stall_limit()),
        findings: Findings::default(),
        exits,
        exit: None,
    };
    set_sampling(true);
    let run = move || {
        shielded(|| sampler.run());
        set_sampling(false);
    };
    EXITS.set(sender).is_ok() && sync::spawn(THREAD_NAME, run).is_some()
}

/// Returns once the thread has saved, and has made its last driver call.
pub fn finish() {
    let (sender, saved) = channel();
    if EXITS.get().is_some_and(|exits| exits.send(sender).is_ok()) {
        let _ = saved.recv_timeout(MAX_DELAY_OF_EXIT);
    }
}

fn set_sampling(is_on: bool) {
    IS_SAMPLING.store(is_on, SeqCst);
    // With no event after it, the last launch of a burst could be running or long over.
    NEEDS_EVERY_EVENT.store(is_on, SeqCst);
}

impl Sampler {
    fn run(mut self) {
        while lock(&DEVICES).is_empty() && self.sleep(REST).is_continue() {}
        if lock(&DEVICES).is_empty() {
            return;
        }
        let has_lasted = self.sample_as_planned().is_continue();
        if self.save().is_continue() && has_lasted {
            let _ = fs::write(self.path.with_extension(FINISHED), "");
        }
    }

    fn sample_as_planned(&mut self) -> ControlFlow<()> {
        let first_launch = Instant::now();
        self.save()?;
        while first_launch.elapsed() < self.plan.skip {
            self.sleep(REST)?;
            lock(&NEW_DRAINS).clear();
        }
        let _relaxed = Relaxed::new().map_or(Break(()), Continue)?;
        let began = Instant::now();
        let (mut last_sample, mut last_save) = (began, began);
        while self.plan.duration.is_none_or(|duration| began.elapsed() < duration) {
            self.sleep(Duration::from_micros(fastrand::u64(SLEEP_MICROS)))?;
            let now = Instant::now();
            let interval = now - std::mem::replace(&mut last_sample, now);
            if interval <= MAX_INTERVAL {
                self.findings.sample(interval.as_secs_f64());
            }
            if now - last_save >= ((now - began) / 20).clamp(SAVE_PERIOD.start, SAVE_PERIOD.end) {
                self.save()?;
                last_save = Instant::now();
            }
        }
        Continue(())
    }

    /// Breaks if the process is exiting.
    fn sleep(&mut self, time: Duration) -> ControlFlow<()> {
        if self.exit.is_none() {
            self.exit = self.exits.recv_timeout(time).ok();
        }
        if self.exit.is_some() { Break(()) } else { Continue(()) }
    }

    /// Breaks if the file cannot be written.
    fn save(&mut self) -> ControlFlow<()> {
        let recording = self.findings.recording(self.watch.rank(), self.exit.is_some());
        let json = serde_json::to_vec(&recording).expect("a recording is plain data");
        let Err(error) = replace_file(&self.path.with_extension(RECORDING), &json) else {
            return Continue(());
        };
        // The command removes the folder when its program ends, and we may have outlived that.
        if error.kind() != io::ErrorKind::NotFound {
            output::print(self.watch.report(format!("the profile cannot be saved: {error}")));
        }
        Break(())
    }
}
