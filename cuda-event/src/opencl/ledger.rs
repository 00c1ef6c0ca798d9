//! Keeps user events that fail from hanging or crashing a driver.
//!
//! PoCL never ends a command queued behind an event that has already failed, so checking a wait
//! list and queuing must not overlap with failing. It also aborts if a failure reaches a command
//! that was released, so our commands are retained while one of our user events is unset.

use super::{Event, Status};
use crate::error::Result;
use crate::fork;
use crate::lock::unpoisoned;
use opencl_sys::cl_context;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, RwLock};

/// Written to fail an event. Read to queue a command or release one that is held.
static FAILING: RwLock<()> = RwLock::new(());
/// By context.
static ACCOUNTS: Mutex<BTreeMap<usize, Account>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// A driver may run a raw callback inside any call, and that may call us again.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Account {
    unset: usize,
    held: Vec<Event>,
    pending_at_last_look: usize,
}

fn guarded<Guard, T>(lock: impl FnOnce() -> Guard, work: impl FnOnce() -> T) -> T {
    let nested = INSIDE.replace(true);
    let _guard = (!nested).then(lock);
    let output = work();
    INSIDE.set(nested);
    output
}

pub(super) fn enqueue(
    context: cl_context,
    enqueue: impl FnOnce() -> Result<Event>,
) -> Result<Event> {
    guarded(
        || FAILING.read(),
        || {
            let event = enqueue()?;
            let mut accounts = unpoisoned(ACCOUNTS.lock());
            let _finished =
                accounts.get_mut(&context.addr()).map(|account| account.hold(event.clone()));
            drop(accounts);
            Ok(event)
        },
    )
}

pub(super) fn user_event_made(context: usize) {
    unpoisoned(ACCOUNTS.lock()).entry(context).or_default().unset += 1;
}

pub(super) fn settle(context: usize, fails: bool, set: impl FnOnce() -> Result<()>) -> Result<()> {
    fork::check("clSetUserEventStatus")?;
    let outcome = if fails { guarded(|| FAILING.write(), set) } else { set() };
    guarded(
        || FAILING.read(),
        || {
            let mut accounts = unpoisoned(ACCOUNTS.lock());
            let last = accounts.get_mut(&context).is_some_and(|account| {
                account.unset -= 1;
                account.unset == 0
            });
            let _closed = last.then(|| accounts.remove(&context));
            drop(accounts);
        },
    );
    outcome
}

impl Account {
    /// Returns commands that have ended, to be released outside the lock.
    fn hold(&mut self, event: Event) -> Vec<Event> {
        self.held.push(event);
        if self.held.len() < 64 + 2 * self.pending_at_last_look {
            return Vec::new();
        }
        let ended =
            |event: &Event| matches!(event.status(), Ok(Status::Complete | Status::Failed(_)));
        let (finished, pending): (Vec<_>, Vec<_>) = self.held.drain(..).partition(ended);
        self.pending_at_last_look = pending.len();
        self.held = pending;
        finished
    }
}
