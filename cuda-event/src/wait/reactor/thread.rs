//! The reactor's thread.

use super::Reactor;
use crate::error::Result;
use crate::wait::clock::{SystemClock, TightSlack};
use crate::wait::threads::{DriverAccess, LazyThread, become_reactor, shielded};
use std::sync::LazyLock;

static REACTOR: LazyLock<Reactor> = LazyLock::new(Reactor::default);

pub fn reactor() -> Result<&'static Reactor> {
    static THREAD: LazyThread = LazyThread::new("cuda-event-poll", run);
    THREAD.start()?;
    Ok(&REACTOR)
}

fn run() {
    become_reactor();
    let (_slack, clock, mut jobs) = (TightSlack::new(), SystemClock::default(), Vec::new());
    loop {
        REACTOR.next_jobs(&mut jobs, &clock);
        let Some(_access) = DriverAccess::begin() else { return std::mem::forget(jobs) };
        shielded(|| REACTOR.run_jobs(&mut jobs, &clock));
    }
}
