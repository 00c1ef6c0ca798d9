//! Our life in the program's process: the start, a fork, and the exit.

use crate::driver::calls;
use crate::queues::follower;
use crate::settings::{self, Settings};
use crate::sync::{IS_ACTIVE, shielded};
use crate::waits::totals;
use crate::{output, own_file, profile, watchdog};
use cuda_event::internal::Watch;
use cuda_event::sys::CUresult;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Once, OnceLock};

/// How many threads are in `cuInit`, by way of our wrapper.
static STARTING: AtomicUsize = AtomicUsize::new(0);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// Why we cannot see all the program's calls. With only some, we could use a dead handle.
static OBSTACLE: OnceLock<&str> = OnceLock::new();

pub fn has_started() -> bool {
    HAS_STARTED.load(SeqCst)
}

pub fn give_up(cause: &'static str) {
    let _ = OBSTACLE.set(cause);
}

/// Call this from inside the driver's `cuInit`.
pub fn check_that_we_see_the_start() {
    if STARTING.load(SeqCst) == 0 && !has_started() {
        give_up("its library was not in LD_PRELOAD, or the program reached the driver past it");
        start_once();
    }
}

/// Until the driver has started we have no thread, so that a program can fork or daemonise first.
/// Our exit handler also has to be newer than the driver's, to run before it.
pub fn start_driver(driver_call: impl FnOnce() -> CUresult) -> CUresult {
    // This takes the loader's lock, which a program's later calls must not meet.
    if STARTING.fetch_add(1, SeqCst) == 0 && !has_started() {
        own_file::withdraw_as_tool();
    }
    let result = driver_call();
    STARTING.fetch_sub(1, SeqCst);
    if result == CUresult::CUDA_SUCCESS && !has_started() {
        // This takes the loader's lock, so no other thread may be waiting for us yet.
        keep_driver_loaded();
        shielded(start_once);
    }
    result
}

fn start_once() {
    static START: Once = Once::new();
    // Other threads wait here, so that none of them makes a call that we do not see.
    START.call_once(|| {
        start(settings::inherited());
        HAS_STARTED.store(true, SeqCst);
    });
}

fn start(settings: &'static Settings) {
    // This is our own copy of the standard library, so the program's hook is not affected.
    std::panic::set_hook(Box::new(|panic| output::print(format_args!("cuda-event: {panic}"))));
    if OBSTACLE.get().is_none()
        && !(follower::start() && watchdog::start(settings) && profile::start())
    {
        give_up("no thread could be started");
    }
    if let Some(cause) = OBSTACLE.get() {
        let lost = settings.what_is_lost();
        output::print(
            Watch::new(settings.stall_limit()).report(format!("this process runs {lost}: {cause}")),
        );
        return output::flush();
    }
    if settings.verbose {
        totals::start_counting();
    }
    // SAFETY: neither handler can unwind, and the first only stores to an atomic.
    unsafe {
        libc::pthread_atfork(None, None, Some(after_fork));
        libc::atexit(at_exit);
    }
    IS_ACTIVE.store(true, SeqCst);
}

/// The program may close the driver, but our threads go on calling it.
fn keep_driver_loaded() {
    let mut addresses = calls::OWN_CALLS.iter().map(|real| real.address());
    let Some(in_driver) = addresses.find(|address| !address.is_null()) else { return };
    // SAFETY: the pointer is to a local, and `dladdr` gives the name of a library that is loaded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(in_driver, &mut found) != 0 {
            libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        }
    }
}

extern "C" fn after_fork() {
    IS_ACTIVE.store(false, SeqCst);
}

/// This takes none of our locks, since a signal's handler may call `exit` while its thread has one.
extern "C" fn at_exit() {
    if IS_ACTIVE.load(SeqCst) {
        watchdog::wait_if_aborting();
        profile::finish();
        IS_ACTIVE.store(false, SeqCst);
        follower::stop();
        watchdog::finish();
    }
}
