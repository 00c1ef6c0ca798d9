//! Starts our threads on first use, and keeps them alive through other people's panics.

use super::clock::{SystemClock, TightSlack};
use super::reactor::Reactor;
use crate::error::{Error, ErrorKind, Result};
use crate::fork;
use crate::lock::unpoisoned;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex};
use std::thread;

thread_local! {
    static ON_REACTOR: Cell<bool> = const { Cell::new(false) };
}

static EXITING: AtomicBool = AtomicBool::new(false);
static POLLING: AtomicBool = AtomicBool::new(false);

pub(super) struct LazyThread {
    name: &'static str,
    body: fn(),
    started: Mutex<bool>,
}

impl LazyThread {
    pub const fn new(name: &'static str, body: fn()) -> Self {
        Self { name, body, started: Mutex::new(false) }
    }

    /// Starts the thread unless it runs already. A failure is tried again by the next call.
    pub fn start(&self) -> Result<()> {
        fork::check(self.name)?;
        let mut started = unpoisoned(self.started.lock());
        if !*started {
            let spawned = thread::Builder::new().name(self.name.into()).spawn(self.body);
            spawned.map_err(|error| {
                Error::new(
                    ErrorKind::System,
                    self.name,
                    format!("could not start a thread: {error}"),
                )
            })?;
            *started = true;
        }
        Ok(())
    }
}

/// Runs other people's code. The panic hook has reported any panic by the time it is caught.
pub(super) fn shielded(code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(code)) {
        // A payload's own drop can panic too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}

pub(super) fn on_reactor() -> bool {
    ON_REACTOR.get()
}

pub(super) fn reactor_can_finish_poll() -> bool {
    !fork::in_child() && !on_reactor() && !EXITING.load(SeqCst)
}

static REACTOR: LazyLock<Reactor> = LazyLock::new(Reactor::default);

pub(super) fn reactor() -> Result<&'static Reactor> {
    static THREAD: LazyThread = LazyThread::new("cuda-event-poll", run_reactor);
    THREAD.start()?;
    Ok(&REACTOR)
}

fn run_reactor() {
    ON_REACTOR.set(true);
    stop_at_exit();
    let (_slack, clock, mut jobs) = (TightSlack::new(), SystemClock::default(), Vec::new());
    loop {
        REACTOR.next_jobs(&mut jobs, &clock);
        POLLING.store(true, SeqCst);
        if EXITING.load(SeqCst) {
            POLLING.store(false, SeqCst);
            return std::mem::forget(jobs);
        }
        shielded(|| REACTOR.run_jobs(&mut jobs, &clock));
        POLLING.store(false, SeqCst);
    }
}

/// Keeps the reactor out of a driver that `exit` is tearing down.
fn stop_at_exit() {
    #[cfg(unix)]
    {
        use std::time::{Duration, Instant};

        extern "C" fn stop() {
            EXITING.store(true, SeqCst);
            let patience = Instant::now() + Duration::from_millis(100);
            while !fork::in_child() && POLLING.load(SeqCst) && Instant::now() < patience {
                thread::yield_now();
            }
        }
        // SAFETY: the handler uses only atomics and the clock, and cannot unwind.
        unsafe { libc::atexit(stop) };
    }
}
