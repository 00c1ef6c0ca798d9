//! Runs the program once, and ends it if it hangs or we are told to stop.
//!
//! Each run has a session of its own, so that its children can be ended with it. In a mere process
//! group, a program that touched the terminal would be stopped.

use crate::command::environment::Changes;
use crate::races::exchange::{self, Count, Findings, Plan};
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::{OsString, c_int};
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fmt, thread};

/// A run has hung after this many times the first run's length, plus a margin and its own delays.
const HANG_FACTOR: u32 = 5;
const HANG_MARGIN: Duration = Duration::from_secs(10);
/// How long a program gets to end its own children.
const GRACE: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(4);
const KEPT_OUTPUT_BYTES: u64 = 8 << 10;

/// The signal that has told us to stop, or zero.
static STOP: AtomicI32 = AtomicI32::new(0);

pub struct Runner<'a> {
    program: &'a [OsString],
    environment: Changes,
    /// Our standard input and where we found it, if it is a file. Nothing else can be read twice.
    input: Option<(File, u64)>,
    first_length: Option<Duration>,
}

pub struct Outcome {
    pub failure: Option<Failure>,
    pub findings: Findings,
    /// The end of what the program printed. The first run prints for itself.
    pub output: String,
}

#[derive(Clone, Copy)]
pub enum Failure {
    Ended(ExitStatus),
    Hung(Duration),
}

/// The program could not be started.
#[derive(Debug)]
pub struct NotStarted(pub io::Error);

impl<'a> Runner<'a> {
    pub fn new(program: &'a [OsString], environment: Changes) -> Self {
        catch_signals();
        let input = io::stdin().as_fd().try_clone_to_owned().ok().map(File::from);
        let input = input.filter(|file| file.metadata().is_ok_and(|it| it.is_file()));
        let input = input.and_then(|mut file| file.stream_position().ok().map(|at| (file, at)));
        Self { program, environment, input, first_length: None }
    }

    pub fn run(&mut self, plan: &Plan) -> Result<Outcome> {
        anyhow::ensure!(stop_signal().is_none(), "stopped");
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("cuda-event-races-").permissions(private).tempdir()?;
        plan.write(folder.path()).context("cannot write to the temporary folder")?;
        let mut output = tempfile::tempfile()?;
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).envs(self.environment.iter().cloned());
        command.env(exchange::VARIABLE, folder.path()).stdin(self.rewound_input()?);
        if self.first_length.is_some() {
            command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        }
        // SAFETY: this only makes system calls. The second ends the program if we are killed.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
            })
        };
        let began = Instant::now();
        let mut child = command.spawn().map_err(NotStarted)?;
        let limit = self.first_length.map(|first| HANG_FACTOR * first + HANG_MARGIN);
        let delays = || Findings::read(folder.path()).map_or(0, |it| it.count(Count::Nanoseconds));
        let has_hung = || {
            let excess = limit.and_then(|limit| began.elapsed().checked_sub(limit));
            excess.is_some_and(|excess| excess > Duration::from_nanos(delays()))
        };
        let failure = match wait(&mut child, || stop_signal().is_some() || has_hung())? {
            Some(status) => {
                // A server that was left running could make the next run fail.
                let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                (!status.success()).then_some(Failure::Ended(status))
            }
            None => {
                let length = began.elapsed();
                end(child)?;
                Some(Failure::Hung(length))
            }
        };
        anyhow::ensure!(stop_signal().is_none(), "stopped");
        self.first_length.get_or_insert(began.elapsed());
        let findings = Findings::read(folder.path()).context("cannot read the run's notes")?;
        Ok(Outcome { failure, findings, output: tail(&mut output)? })
    }

    fn rewound_input(&mut self) -> io::Result<Stdio> {
        let Some((file, start)) = &mut self.input else { return Ok(Stdio::null()) };
        file.seek(SeekFrom::Start(*start))?;
        Ok(file.try_clone()?.into())
    }
}

/// Returns `None` if it gave up.
fn wait(child: &mut Child, gives_up: impl Fn() -> bool) -> io::Result<Option<ExitStatus>> {
    loop {
        let status = child.try_wait()?;
        if status.is_some() || gives_up() {
            return Ok(status);
        }
        thread::sleep(LOOK_EVERY);
    }
}

fn end(mut child: Child) -> io::Result<()> {
    let (group, began) = (Pid::from_child(&child), Instant::now());
    let first = if stop_signal() == Some(libc::SIGINT) { Signal::INT } else { Signal::TERM };
    let _ = kill_process_group(group, first);
    wait(&mut child, || began.elapsed() > GRACE)?;
    let _ = kill_process_group(group, Signal::KILL);
    // The program may have left its group.
    child.kill()?;
    child.wait().map(drop)
}

fn tail(file: &mut File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(KEPT_OUTPUT_BYTES);
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(KEPT_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub fn stop_signal() -> Option<c_int> {
    Some(STOP.load(SeqCst)).filter(|signal| *signal != 0)
}

fn catch_signals() {
    extern "C" fn note(signal: c_int) {
        STOP.store(signal, SeqCst);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGPIPE] {
            // One that is ignored, as under `nohup`, stays so.
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
        // While this is ignored, no child has an exit status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(status) => match (status.code(), status.signal()) {
                (Some(code), _) => write!(f, "failed with status {code}"),
                (_, signal) => write!(f, "was ended by signal {}", signal.unwrap_or(0)),
            },
            Self::Hung(length) => write!(f, "had not ended after {length:.0?}"),
        }
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for NotStarted {}
