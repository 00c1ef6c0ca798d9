//! The process's one reactor, and its thread.

use super::clock::{SystemClock, TightSlack};
use super::reactor::{Poller, Reactor};
use super::threads::{DriverAccess, LazyThread, Role, set_role, shielded};
use crate::error::Result;
use std::sync::LazyLock;

static REACTOR: LazyLock<Reactor> = LazyLock::new(Reactor::default);

pub(super) fn started() -> Result<&'static Reactor> {
    static THREAD: LazyThread = LazyThread::new("cuda-event-poll", run);
    THREAD.start().map(|()| &*REACTOR)
}

fn run() {
    set_role(Role::Reactor);
    let (_slack, mut poller) = (TightSlack::new(), Poller::new(&REACTOR, SystemClock::default()));
    loop {
        poller.sleep_until_due();
        match DriverAccess::begin() {
            Some(_access) => shielded(|| poller.run_round()),
            // The thread stays, since a task may register just as the exit begins.
            None => poller.abandon_all(),
        }
    }
}
