//! Starts our threads, keeps them alive through other people's panics, and stops them at exit.

use super::fork;
use super::lock::unpoisoned;
use crate::error::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Starts a thread of ours.
pub fn spawn<T: Send + 'static>(
    name: &'static str,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    fork::check(name)?;
    static STOPS_AT_EXIT: AtomicBool = AtomicBool::new(false);
    stop_at_exit(&STOPS_AT_EXIT);
    let body = || {
        #[cfg(target_os = "linux")]
        super::affinity::use_the_cores_of_the_process();
        body()
    };
    thread::Builder::new().name(name.into()).spawn(body).map_err(|error| {
        Error::new(ErrorKind::System, name, format!("could not start a thread: {error}"))
    })
}

/// Returns the number by which `top` and debuggers know this thread. It is remembered, so call it
/// only once a driver is in use, after which a fork leaves nothing working.
pub fn number() -> Option<std::num::NonZeroU32> {
    #[cfg(target_os = "linux")]
    {
        thread_local!(static NUMBER: rustix::thread::Pid = rustix::thread::gettid());
        Some(NUMBER.with(|number| number.as_raw_nonzero().unsigned_abs()))
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Waits for one of our threads to end, unless that is the caller.
pub fn join(thread: JoinHandle<()>) {
    if thread.thread().id() != thread::current().id() {
        let _ = thread.join();
    }
}

/// A thread that starts on first use, and never ends.
pub struct LazyThread {
    name: &'static str,
    body: fn(),
    started: AtomicBool,
    starting: Mutex<()>,
}

impl LazyThread {
    pub const fn new(name: &'static str, body: fn()) -> Self {
        Self { name, body, started: AtomicBool::new(false), starting: Mutex::new(()) }
    }

    /// Starts the thread unless it runs already. A failure is tried again by the next call.
    pub fn start(&self) -> Result<()> {
        fork::check(self.name)?;
        if !self.started.load(SeqCst) {
            let _alone = unpoisoned(self.starting.lock());
            if !self.started.load(SeqCst) {
                spawn(self.name, self.body)?;
                self.started.store(true, SeqCst);
            }
        }
        Ok(())
    }
}

/// Runs `code`, and returns `None` if it panics. The panic hook has reported the panic by then.
#[inline]
pub fn shielded<T>(code: impl FnOnce() -> T) -> Option<T> {
    // A payload's own drop can panic too.
    let discard = |payload| std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    catch_unwind(AssertUnwindSafe(code)).map_err(discard).ok()
}

/// The threads of ours that run other people's code, which may call us again.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Reactor,
    Callbacks,
}

thread_local! {
    static ROLE: Cell<Option<Role>> = const { Cell::new(None) };
}

pub fn set_role(role: Role) {
    ROLE.set(Some(role));
}

/// Returns the calling thread's role.
pub fn role() -> Option<Role> {
    ROLE.get()
}

/// A task that is woken during the exit would call a driver that is shutting down. But if the exit
/// takes longer than this, one of its handlers is probably waiting for that task.
pub const USUAL_EXIT: Duration = Duration::from_secs(1);

static EXITING: AtomicBool = AtomicBool::new(false);
static ACCESSES: AtomicUsize = AtomicUsize::new(0);

/// Whether our exit handler has run. The driver's own comes later, and tears it down.
pub fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Held while we poll the driver in the background. The process's exit waits for it briefly.
pub struct DriverAccess(());

impl DriverAccess {
    /// Returns `None` once the process is exiting.
    pub fn begin() -> Option<Self> {
        ACCESSES.fetch_add(1, SeqCst);
        Some(Self(())).filter(|_| !is_exiting())
    }
}

impl Drop for DriverAccess {
    fn drop(&mut self) {
        ACCESSES.fetch_sub(1, SeqCst);
    }
}

/// Stops our threads when the process exits, before a driver's exit handler tears that driver down.
///
/// Handlers run newest first, so each back end registers ours again once its driver has started.
/// `is_registered` is the caller's own flag, which makes later calls cheap.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn stop_at_exit(is_registered: &AtomicBool) {
    #[cfg(unix)]
    if !is_registered.load(SeqCst) && !is_registered.swap(true, SeqCst) {
        use std::time::Instant;

        extern "C" fn stop() {
            if EXITING.swap(true, SeqCst) {
                return;
            }
            let patience = Instant::now() + Duration::from_millis(100);
            while !fork::in_child() && ACCESSES.load(SeqCst) > 0 && Instant::now() < patience {
                thread::yield_now();
            }
        }
        // SAFETY: the handler uses only atomics and the clock, and cannot unwind.
        unsafe { libc::atexit(stop) };
    }
}
