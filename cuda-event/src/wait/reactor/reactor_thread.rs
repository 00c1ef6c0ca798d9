//! The process's one reactor, and its thread.

use super::poller::{Poller, Reactor};
use crate::error::Result;
use crate::os::clock::SystemClock;
use crate::os::threads::{DriverAccess, LazyThread, Role, USUAL_EXIT, set_role, shielded};
use crate::os::timer_slack::TightSlack;
use std::sync::LazyLock;

static REACTOR: LazyLock<Reactor> = LazyLock::new(Reactor::default);

pub fn started() -> Result<&'static Reactor> {
    static THREAD: LazyThread = LazyThread::new("cuda-event-poll", run);
    THREAD.start().map(|()| &*REACTOR)
}

fn run() {
    set_role(Role::Reactor);
    let _slack = TightSlack::new();
    let mut poller = Poller::new(&REACTOR, SystemClock::default());
    loop {
        poller.sleep_until_due();
        match DriverAccess::begin() {
            Some(_access) => _ = shielded(|| poller.run_round()),
            // The thread stays, since a task may register just as the exit begins.
            None => {
                std::thread::sleep(USUAL_EXIT);
                poller.abandon_all();
            }
        }
    }
}
