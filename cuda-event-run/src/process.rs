//! Our life in the program's process: the start, a fork, and the exit.

use crate::notes::lock;
use crate::settings::Settings;
use crate::waits::{hand_over::hand_over, totals};
use crate::watchdog::{self, Dump, Search};
use cuda_event::hang::{Report, Watch};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, JoinHandle};

struct Started {
    verbose: bool,
    search: Mutex<Search>,
    /// A short run can end before the watchdog has been able to take the driver's pipe.
    dump_pipe: Option<PathBuf>,
}

static STARTED: OnceLock<Started> = OnceLock::new();
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

/// Whether the wrappers do anything but call the driver. They do not before the driver has started,
/// once the process is exiting, or in the child of a fork, where our locks may be held for ever.
#[inline]
pub fn is_active() -> bool {
    IS_ACTIVE.load(SeqCst)
}

/// Call this once the driver has started. Until then we have no thread, so that a program can fork
/// or daemonise first. Our exit handler also has to be newer than the driver's, to run before it.
pub fn start() {
    static IS_STARTING: AtomicBool = AtomicBool::new(false);
    if IS_STARTING.swap(true, SeqCst) {
        return;
    }
    let settings = Settings::inherited();
    let search = Mutex::new(Search::new(Watch::new(settings.stall)));
    let dump = settings.owns_dump.then(Dump::prepare).flatten();
    let dump_pipe = dump.as_ref().map(Dump::pipe_path);
    let started = STARTED.get_or_init(|| Started { verbose: settings.verbose, search, dump_pipe });
    if settings.verbose {
        totals::start_counting();
    }
    // SAFETY: neither handler can unwind, and the first only stores to an atomic.
    unsafe {
        libc::pthread_atfork(None, None, Some(after_fork));
        libc::atexit(at_exit);
    }
    let watchdog = move || watchdog::run(&started.search, settings.abort, dump);
    // The watchdog also forgets threads that have ended, so without it we take no notes.
    IS_ACTIVE.store(spawn_without_signals("cuda-event-hang", watchdog).is_some(), SeqCst);
}

extern "C" fn after_fork() {
    IS_ACTIVE.store(false, SeqCst);
}

extern "C" fn at_exit() {
    if !is_active() {
        return;
    }
    watchdog::wait_if_aborting();
    IS_ACTIVE.store(false, SeqCst);
    hand_over(|_| true);
    let Some(Started { verbose, search, dump_pipe }) = STARTED.get() else { return };
    let _ = dump_pipe.as_ref().map(std::fs::remove_file);
    let mut search = lock(search);
    let mut reports = search.look().ended;
    reports.extend(verbose.then(|| search.watch.report(totals::summary())));
    if !reports.is_empty() {
        // On this thread, a closed pipe would raise SIGPIPE and change the exit status.
        let print = move || reports.iter().for_each(Report::print);
        let _ = spawn_without_signals("cuda-event-exit", print).map(JoinHandle::join);
    }
}

/// Starts a thread on which none of the program's signals can arrive.
fn spawn_without_signals(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> Option<JoinHandle<()>> {
    // SAFETY: the pointers are to locals, for which zero is a valid value.
    unsafe {
        let mut all = std::mem::zeroed();
        let mut previous = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let thread = thread::Builder::new().name(name.into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        thread.ok()
    }
}
