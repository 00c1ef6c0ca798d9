//! Workarounds for PoCL, which can abort in two ways when a user event fails.
//!
//! **It uses a failed command until all that the command waits for has ended**, but keeps no
//! reference to it. So while one of our user events is unset, we hold our commands and their wait
//! lists. A command also waits for the earlier work in its queue, for which we have no event. So we
//! queue a marker just ahead of it, called a *tail* here, and hold that too.
//!
//! **It starts a command that it is failing**, if the last other thing that the command waits for
//! ends at that instant. So each of our user events has a *twin*, which joins it in our wait lists
//! and completes only after it has been set. A command that fails through another command has no
//! twin to wait for. So a failure first lets the work that is under way end: the commands that we
//! hold, and the tails of idle queues, which take only microseconds.

use crate::error::Result;
use crate::opencl::info::{CommandType, Status};
use crate::opencl::raw::{Command, RawContext, RawEvent, RawQueue};
use crate::os::lock::unpoisoned;
use crate::wait::{Source, on_complete};
use opencl_sys::CL_COMPLETE;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

/// Work that takes longer than this is unlikely to end at the very instant of the failure.
const MAX_WAIT_BEFORE_FAILING: Duration = Duration::from_secs(1);

/// PoCL says that an event is complete some microseconds before it tells the commands that wait for
/// it, and offers no way to see that it has. This allows for its thread losing the core in between.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// What we hold for each context that has an unset user event, by the context's handle.
static HELD: Mutex<BTreeMap<usize, HeldEvents>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct HeldEvents {
    /// The twin of each unset user event, by that event's handle.
    twins: BTreeMap<usize, RawEvent>,
    /// Our commands, their wait lists, and the tails that have work ahead of them.
    events: Vec<RawEvent>,
    /// How many `events` the last sweep left. The next sweep comes when they have doubled.
    left_by_sweep: usize,
    /// The tails with nothing ahead of them. Each is our only reference to its event.
    ending_tails: Vec<RawEvent>,
}

/// Keeps our other threads from looking for devices. PoCL reports none to a thread that asks while
/// another is starting it.
pub fn lock_device_search() -> MutexGuard<'static, ()> {
    static SEARCHING: Mutex<()> = Mutex::new(());
    unpoisoned(SEARCHING.lock())
}

/// Queues a command and holds it. Adds its tail to `ahead`, if that stands for unfinished work.
pub fn enqueue(
    queue: &RawQueue,
    command: Command,
    wait_list: &[RawEvent],
    is_blocked: bool,
    ahead: &mut Vec<RawEvent>,
) -> Result<RawEvent> {
    let context = queue.context()?.addr();
    let needs_tail =
        is_blocked && queue.is_in_order()? && unpoisoned(HELD.lock()).contains_key(&context);
    let mut tail = needs_tail.then(|| queue.enqueue(Command::Marker, &[])).transpose()?;
    let wait_list = with_twins(context, wait_list);
    let command = queue.enqueue(command, &wait_list);
    ahead.extend(tail.take_if(|tail| matches!(tail.reported_status(), Ok(Status::Queued))));

    let mut contexts = unpoisoned(HELD.lock());
    let Some(held) = contexts.get_mut(&context) else { return command };
    let swept = held.hold(wait_list.iter().chain(&*ahead).chain(&command).cloned());
    let _released_after_unlock = held.hold_ending_tail(tail);
    drop(contexts);
    release(swept);
    command
}

fn with_twins(context: usize, wait_list: &[RawEvent]) -> Vec<RawEvent> {
    let contexts = unpoisoned(HELD.lock());
    let twin = |event: &RawEvent| contexts.get(&context)?.twins.get(&event.as_raw().addr());
    wait_list.iter().chain(wait_list.iter().filter_map(twin)).cloned().collect()
}

pub fn user_event_made(context: &RawContext, event: &RawEvent) -> Result<()> {
    let twin = context.create_user_event()?;
    let mut contexts = unpoisoned(HELD.lock());
    contexts.entry(context.as_raw().addr()).or_default().twins.insert(event.as_raw().addr(), twin);
    Ok(())
}

/// Sets a user event and then its twin. After a context's last, lets go of what was held for it.
pub fn set_user_event(context: &RawContext, event: &RawEvent, status: i32) -> Result<()> {
    let context = context.as_raw().addr();
    if status < 0 {
        let_ready_commands_end(context);
    }
    let outcome = event.set_status(status);

    let mut contexts = unpoisoned(HELD.lock());
    let Some(held) = contexts.get_mut(&context) else { return outcome };
    let twin = held.twins.remove(&event.as_raw().addr());
    let unneeded = held.twins.is_empty().then(|| contexts.remove(&context)).flatten();
    drop(contexts);
    let twin_outcome = twin.map_or(Ok(()), |twin| twin.set_status(CL_COMPLETE));
    release(unneeded.unwrap_or_default().events);
    outcome.and(twin_outcome)
}

/// Waits until none of the context's held commands is under way, or the time is up.
fn let_ready_commands_end(context: usize) {
    let mut contexts = unpoisoned(HELD.lock());
    let Some(held) = contexts.get_mut(&context) else { return };
    let mut tails = std::mem::take(&mut held.ending_tails);
    let events = held.events.clone();
    drop(contexts);

    let deadline = Instant::now() + MAX_WAIT_BEFORE_FAILING;
    // Between one command's end and the next one's start, nothing seems to run. So we look twice.
    let mut was_idle = events.is_empty();
    while Instant::now() < deadline {
        let is_idle = !tails.iter().any(driver_holds) && !events.iter().any(is_under_way);
        if is_idle && was_idle {
            break;
        }
        was_idle = is_idle;
        std::thread::sleep(Duration::from_micros(50));
    }
    tails.retain(driver_holds);
    if let Some(held) = unpoisoned(HELD.lock()).get_mut(&context) {
        held.events.append(&mut tails);
    }
}

fn is_under_way(event: &RawEvent) -> bool {
    matches!(event.reported_status(), Ok(Status::Submitted | Status::Running))
        && event.command_type().is_ok_and(|command| command != CommandType::USER)
}

fn has_ended(event: &RawEvent) -> bool {
    event.reported_status().is_ok_and(Status::has_ended)
}

/// Whether PoCL has yet to finish with a tail. The tail's status will not do, since it turns complete
/// before the commands behind it are told. PoCL releases its own reference after that.
fn driver_holds(tail: &RawEvent) -> bool {
    tail.reference_count().is_ok_and(|count| count > 1)
}

impl HeldEvents {
    /// Holds `tail`, and returns the earlier tails that have ended.
    fn hold_ending_tail(&mut self, tail: Option<RawEvent>) -> Vec<RawEvent> {
        let (ending, ended) = self.ending_tails.drain(..).partition(driver_holds);
        self.ending_tails = ending;
        self.ending_tails.extend(tail);
        ended
    }

    /// Holds `events`. Now and then it sweeps: it returns every held event for [`release`], and goes
    /// on holding only the pending ones.
    fn hold(&mut self, events: impl Iterator<Item = RawEvent>) -> Vec<RawEvent> {
        self.events.extend(events);
        if self.events.len() < 64 + 2 * self.left_by_sweep {
            return Vec::new();
        }
        let pending: Vec<_> =
            self.events.iter().filter(|event| !has_ended(event)).cloned().collect();
        self.left_by_sweep = pending.len();
        std::mem::replace(&mut self.events, pending)
    }
}

/// Releases the events, but if any has failed, only once all the others have ended.
fn release(events: Vec<RawEvent>) {
    let has_failed = |event: &RawEvent| matches!(event.reported_status(), Ok(Status::Failed(_)));
    let (failed, others): (Vec<_>, Vec<_>) = events.into_iter().partition(has_failed);
    if failed.is_empty() {
        return;
    }
    // If the callback cannot be added, we cannot learn when it is safe, and a leak beats an abort.
    let failed = ManuallyDrop::new(failed);
    let settling = Settling { events: others, ended_at: OnceLock::new() };
    let _ = on_complete(Arc::new(settling), None, move |_| drop(ManuallyDrop::into_inner(failed)));
}

/// Completes once some events have ended, and PoCL has had time to tell their dependents.
struct Settling {
    events: Vec<RawEvent>,
    ended_at: OnceLock<Instant>,
}

impl Source for Settling {
    fn query(&self) -> Result<bool> {
        // The newest event is the likeliest to be pending, and so ends the search.
        if self.ended_at.get().is_none() && !self.events.iter().rev().all(has_ended) {
            return Ok(false);
        }
        Ok(self.ended_at.get_or_init(Instant::now).elapsed() >= SETTLING_TIME)
    }
}
