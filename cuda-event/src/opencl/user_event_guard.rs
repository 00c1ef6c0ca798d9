//! Keeps user events that fail from hanging or crashing a driver.
//!
//! PoCL never ends a command queued behind an event that has already failed, so checking a wait
//! list and queuing must not overlap with failing. It also aborts if a command that fails is
//! released before everything that it waits for has ended. So while one of our user events is
//! unset, our commands are held, together with what they wait for.
//!
//! The earlier work in a queue has no event, so a marker of our own, a tail, stands for it. PoCL
//! aborts if one dependency of a command ends just as another fails, and on an idle queue a tail
//! ends at once. So failing lets such tails end first.

use super::{Event, Status};
use crate::error::Result;
use crate::fork;
use crate::lock::unpoisoned;
use crate::wait::Completion;
use opencl_sys::cl_context;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

/// A tail that takes longer is behind other queues' work, and is unlikely to end just then.
const LONGEST_TAIL: Duration = Duration::from_secs(1);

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
    /// Tails with nothing ahead of them. Each is our only reference to its event.
    ending: Vec<Event>,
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
        let _ended = accounts.get_mut(&context.addr()).map(|account| {
            (account.hold(after.iter().chain(&event).cloned()), account.hold_tail(earlier))
        });
        drop(accounts);
        event
    })
}

pub(super) fn user_event_made(context: usize) {
    unpoisoned(ACCOUNTS.lock()).entry(context).or_default().unset += 1;
}

pub(super) fn settle(context: usize, fails: bool, set: impl FnOnce() -> Result<()>) -> Result<()> {
    fork::check("clSetUserEventStatus")?;
    let outcome = if fails {
        let fail = || {
            let_tails_end(context);
            set()
        };
        guarded(|| FAILING.write(), fail)
    } else {
        set()
    };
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

fn let_tails_end(context: usize) {
    let take = |account: &mut Account| std::mem::take(&mut account.ending);
    let mut tails = unpoisoned(ACCOUNTS.lock()).get_mut(&context).map(take).unwrap_or_default();
    let deadline = Instant::now() + LONGEST_TAIL;
    while tails.iter().any(driver_holds) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(50));
    }
    tails.retain(driver_holds);
    let mut accounts = unpoisoned(ACCOUNTS.lock());
    accounts.get_mut(&context).into_iter().for_each(|account| account.held.append(&mut tails));
}

/// PoCL says that an event is complete before it tells the dependents, and lets go of it after.
fn driver_holds(tail: &Event) -> bool {
    tail.reference_count().is_ok_and(|count| count > 1)
}

impl Account {
    /// Returns tails that have ended, to be released outside the lock.
    fn hold_tail(&mut self, tail: Option<Event>) -> Vec<Event> {
        let (ending, ended) = self.ending.drain(..).partition(driver_holds);
        self.ending = ending;
        let is_queued = |tail: &Event| matches!(tail.status(), Ok(Status::Queued));
        if tail.as_ref().is_some_and(is_queued) { &mut self.held } else { &mut self.ending }
            .extend(tail);
        ended
    }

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
