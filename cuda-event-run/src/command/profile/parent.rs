//! Makes the program a child of this process, with the signals and status that it would have had.
//!
//! A signal that was sent to the whole group, as Ctrl-C is, has reached the program already, and must
//! not be passed on. The kernel does not say how a signal was sent. So a second child, the *witness*,
//! stays in the group, and is asked whether it has had the same signal.

use libc::{
    SIGABRT, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPWR, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,
    c_int, sigset_t,
};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::time::Duration;

/// A scheduler signals a job's processes one by one, so the witness may get its signal after ours.
const WITNESS_PATIENCE: Duration = Duration::from_millis(20);

pub struct Parent {
    program: Pid,
    witness: Pid,
    to_witness: UnixStream,
}

impl Parent {
    /// `become_program` runs in the child, and returns an exit status if it fails.
    pub fn start(become_program: impl FnOnce() -> c_int) -> io::Result<Self> {
        let mut old_mask = set_of([]);
        // SAFETY: the pointers are to locals, and no handler is installed.
        let old_action = unsafe {
            let blocked = set_of(passed_on().chain([SIGCHLD, libc::SIGPIPE]));
            libc::sigprocmask(libc::SIG_BLOCK, &blocked, &mut old_mask);
            // If this were ignored, the kernel would throw the program's status away.
            libc::signal(SIGCHLD, libc::SIG_DFL)
        };
        let (to_witness, to_parent) = UnixStream::pair()?;
        let witness = fork(move || witness(to_parent))?;
        let program = fork(|| {
            // SAFETY: these put back what the calls above gave.
            unsafe {
                libc::signal(SIGCHLD, old_action);
                libc::sigprocmask(libc::SIG_SETMASK, &old_mask, null_mut());
            }
            become_program()
        })?;
        Ok(Self { program, witness, to_witness })
    }

    /// Passes signals on for at most this long. Returns the program's status once it has ended.
    pub fn wait(&mut self, time: Duration) -> Option<WaitStatus> {
        let signal = take_signal(&set_of(passed_on().chain([SIGCHLD])), time);
        if let Some(signal) = signal.filter(|it| *it != SIGCHLD && !self.program_has_had(*it)) {
            // SAFETY: it takes no pointer, and the id stays our child's until we have waited for that.
            unsafe { libc::kill(self.program.as_raw_pid(), signal) };
        }
        let (_, status) = process::waitpid(Some(self.program), WaitOptions::NOHANG).ok()??;
        let _ = process::kill_process(self.witness, Signal::KILL);
        let _ = process::waitpid(Some(self.witness), WaitOptions::empty());
        Some(status)
    }

    fn program_has_had(&mut self, signal: c_int) -> bool {
        let mut answer = [0];
        let asked = self.to_witness.write_all(&[signal as u8]);
        asked.and_then(|()| self.to_witness.read_exact(&mut answer)).is_ok()
            && answer == [1]
            && process::getpgid(Some(self.program)) == Ok(process::getpgrp())
    }
}

/// Returns the signals that people and schedulers send, and that would end this process.
fn passed_on() -> impl Iterator<Item = c_int> {
    [SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPWR]
        .into_iter()
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// Dies of the signal that ended the program, or else returns its exit status.
pub fn end_like(status: WaitStatus) -> c_int {
    let Some(signal) = status.terminating_signal() else {
        return status.exit_status().unwrap_or(1);
    };
    // A core dump of ours would replace the program's.
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
    // SAFETY: the pointer is to a local, and no handler is installed.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::raise(signal);
    }
    // The first process of a container cannot send itself a fatal signal.
    128 + signal
}

/// The child is killed if this process is.
fn fork(body: impl FnOnce() -> c_int) -> io::Result<Pid> {
    let parent = process::getpid();
    // SAFETY: this process has one thread.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => {
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            let status = if process::getppid() == Some(parent) { body() } else { 1 };
            // SAFETY: it may be called at any time.
            unsafe { libc::_exit(status) }
        }
        child => Ok(Pid::from_raw(child).expect("it is above zero")),
    }
}

fn witness(mut parent: UnixStream) -> c_int {
    hide_the_commands_name();
    let mut signal = [0];
    while parent.read_exact(&mut signal).is_ok() {
        let has_had = take_signal(&set_of([signal[0].into()]), WITNESS_PATIENCE).is_some();
        let _ = parent.write_all(&[has_had.into()]);
    }
    0
}

/// A signal that is sent by that name, as with `pkill -f` or `pidof`, is not one for the group.
fn hide_the_commands_name() {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let _ = rustix::thread::set_name(c"signal-witness");
    let length = std::fs::read("/proc/self/cmdline").map_or(0, |arguments| arguments.len());
    // SAFETY: the arguments follow that name on the stack, and this process reads them no more.
    unsafe { program_invocation_name.write_bytes(0, length) };
    // This hides which file it runs, from all but a process that may trace any other.
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
}

/// The signals must be blocked.
fn take_signal(signals: &sigset_t, time: Duration) -> Option<c_int> {
    let limit = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    // SAFETY: the pointers are to values that outlive the call.
    Some(unsafe { libc::sigtimedwait(signals, null_mut(), &limit) }).filter(|signal| *signal > 0)
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: zero is an empty set, and the pointer is to a local.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}
