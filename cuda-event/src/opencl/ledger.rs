//! Keeps user events that fail from hanging or crashing a driver.
//!
//! PoCL never ends a command queued behind an event that has already failed, so checking a wait
//! list and queuing must not overlap with failing. It also aborts if a command that fails is
//! released before everything that it waits for has ended. So while one of our user events is
//! unset, our commands are held, together with what they wait for.

use super::{Event, Status};
use crate::error::Result;
use crate::fork;
use crate::lock::unpoisoned;
use crate::wait::Completion;
use opencl_sys::cl_context;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, RwLock};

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
    kept_at_last_look: usize,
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
    after: &[Event],
    earlier_work: impl FnOnce() -> Result<Option<Event>>,
    enqueue: impl FnOnce() -> Result<Event>,
) -> Result<Event> {
    let read = || FAILING.read();
    guarded(read, || {
        let may_fail_early =
            !after.is_empty() && unpoisoned(ACCOUNTS.lock()).contains_key(&context.addr());
        let earlier = if may_fail_early { earlier_work()? } else { None };
        let event = enqueue();
        let mut accounts = unpoisoned(ACCOUNTS.lock());
        let involved = after.iter().chain(&earlier).chain(&event).cloned();
        let _complete = accounts.get_mut(&context.addr()).map(|account| account.hold(involved));
        drop(accounts);
        event
    })
}

pub(super) fn user_event_made(context: usize) {
    unpoisoned(ACCOUNTS.lock()).entry(context).or_default().unset += 1;
}

pub(super) fn settle(context: usize, fails: bool, set: impl FnOnce() -> Result<()>) -> Result<()> {
    fork::check("clSetUserEventStatus")?;
    let outcome = if fails { guarded(|| FAILING.write(), set) } else { set() };
    let read = || FAILING.read();
    guarded(read, || {
        let mut accounts = unpoisoned(ACCOUNTS.lock());
        let last = accounts.get_mut(&context).is_some_and(|account| {
            account.unset -= 1;
            account.unset == 0
        });
        let closed = last.then(|| accounts.remove(&context)).flatten();
        drop(accounts);
        closed.into_iter().for_each(Account::close);
    });
    outcome
}

impl Account {
    /// Returns commands that are complete, to be released outside the lock.
    fn hold(&mut self, events: impl Iterator<Item = Event>) -> Vec<Event> {
        self.held.extend(events);
        if self.held.len() < 64 + 2 * self.kept_at_last_look {
            return Vec::new();
        }
        let is_complete = |event: &Event| matches!(event.status(), Ok(Status::Complete));
        let (complete, kept): (Vec<_>, Vec<_>) = self.held.drain(..).partition(is_complete);
        (self.kept_at_last_look, self.held) = (kept.len(), kept);
        complete
    }

    /// Releases the commands: at once, or if some have failed, when all the rest have ended.
    fn close(self) {
        let has_failed = |event: &Event| matches!(event.status(), Ok(Status::Failed(_)));
        let (failed, rest): (Vec<_>, Vec<_>) = self.held.into_iter().partition(has_failed);
        if !failed.is_empty() {
            let failed = Arc::new(failed);
            for (event, share) in rest.iter().zip(std::iter::repeat(&failed).cloned()) {
                let _ = event
                    .on_complete(move |_| drop(share))
                    .inspect_err(|_| std::mem::forget(failed.clone()));
            }
        }
    }
}
