//! One source that the reactor polls for one task or callback.
//!
//! The reactor never drops a source, because destroying an event or releasing a context can block.
//! It only borrows it, under the entry's lock. *Cancelling* takes the source out under that lock,
//! so it parks for at most one query, and afterwards the reactor holds nothing of the context.
//! A task always cancels, even after an ending. A callback's source goes to the callback thread.

use super::callback_thread::CallbackThread;
use super::mailbox::{Mailbox, Message, PollWindow};
use super::sync::Mutex;
use crate::error::Result;
use crate::os::clock::Clock;
use crate::os::lock::unpoisoned;
use crate::wait::pacing::{Pacer, Source, WaitPolicy, WaitedBy};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub type Callback = Box<dyn FnOnce(Result<()>) + Send>;
type Plan = (Duration, Option<(Arc<Mailbox>, Box<PollWindow>)>);

/// Who is told that the work has ended.
pub enum Recipient {
    /// `index` is the source's in the task's list.
    Task {
        mailbox: Arc<Mailbox>,
        index: usize,
    },
    Callback {
        thread: &'static CallbackThread,
        callback: Callback,
    },
}

pub struct Entry {
    pub policy: WaitPolicy,
    pub waited_by: WaitedBy,
    /// The address of the stream's history, which stays in use while the source is here.
    pub stream: Option<usize>,
    pub tickets: Range<u64>,
    state: Mutex<State>,
}

enum State {
    Waiting(Waiting),
    /// The task has been told, and has yet to take the source back.
    Ended {
        _source: Arc<dyn Source>,
    },
    /// The source has gone to the task or to the callback thread.
    Released,
}

struct Waiting {
    source: Arc<dyn Source>,
    recipient: Recipient,
    /// Made once the source is the oldest of its queue, when its start is known.
    pacer: Option<Box<Pacer>>,
}

/// How much the reactor can afford to do for an entry.
#[derive(Clone, Copy)]
pub enum Attention {
    /// The entry gets all the polls that its pacer asks for, and is handed over when nearly due.
    Full,
    /// Its polls are at least this far apart, and its task is not woken before the end.
    Spaced(Duration),
    /// It gets one query, and no pacer is made for it.
    Glance,
}

impl Entry {
    pub fn new(source: Arc<dyn Source>, policy: Option<WaitPolicy>, recipient: Recipient) -> Self {
        let position = source.position();
        Self {
            policy: source.policy(policy),
            waited_by: match recipient {
                Recipient::Task { .. } => WaitedBy::Caller,
                Recipient::Callback { .. } => WaitedBy::Callback,
            },
            stream: position.map(|(history, _)| std::ptr::from_ref(history).addr()),
            tickets: position.map_or(0..1, |(_, position)| position.tickets.clone()),
            state: Mutex::new(State::Waiting(Waiting { source, recipient, pacer: None })),
        }
    }

    /// Drops the source on this thread, once no query is using it.
    pub fn cancel(&self) {
        let _state = std::mem::replace(&mut *unpoisoned(self.state.lock()), State::Released);
    }

    /// Asks the driver, and tells the recipient of an ending. Returns the time to the next poll,
    /// or `None` if there is to be none.
    pub fn poll(&self, attention: Attention, clock: &impl Clock) -> Option<Duration> {
        let mut state = unpoisoned(self.state.lock());
        let State::Waiting(waiting) = &mut *state else { return None };
        let outcome = match &mut waiting.pacer {
            Some(pacer) => pacer.poll(&*waiting.source, clock),
            None => waiting.source.query(),
        };
        if matches!(outcome, Ok(false)) {
            let (sleep, hand_over) = self.plan(waiting, attention, clock);
            // A waker may drop its future, which cancels, so wakers run without the lock.
            drop(state);
            if let Some((mailbox, window)) = hand_over {
                mailbox.post(Message::HandOver(window));
            }
            return Some(sleep);
        }
        let State::Waiting(Waiting { source, recipient, .. }) =
            std::mem::replace(&mut *state, State::Released)
        else {
            return None;
        };
        match recipient {
            Recipient::Task { mailbox, index } => {
                *state = State::Ended { _source: source };
                drop(state);
                mailbox.post(Message::Ended(outcome.map(|_| index)));
            }
            Recipient::Callback { thread, callback } => thread.push(move || {
                // The source goes first, since the callback may let a borrowed context be destroyed.
                drop(source);
                callback(outcome.map(drop));
            }),
        }
        None
    }

    /// Returns the time to the next poll of pending work, and any window to hand over to its task.
    fn plan(&self, waiting: &mut Waiting, attention: Attention, clock: &impl Clock) -> Plan {
        if matches!(attention, Attention::Glance) {
            return (Duration::ZERO, None);
        }
        let now = clock.now();
        let new = || Box::new(Pacer::new(&*waiting.source, self.policy, self.waited_by, clock));
        let pacer = **waiting.pacer.get_or_insert_with(new);
        match (attention, &waiting.recipient, pacer.hand_over(now)) {
            (Attention::Spaced(least), ..) => (pacer.patient_sleep(now).max(least), None),
            (_, Recipient::Task { mailbox, index }, Some(due)) if due.start <= now => {
                let window = PollWindow { index: *index, until: Some(due.end), pacer };
                (due.end - now, Some((mailbox.clone(), Box::new(window))))
            }
            (_, Recipient::Task { .. }, Some(due)) => {
                (pacer.next_sleep(now).min(due.start - now), None)
            }
            _ => (pacer.next_sleep(now), None),
        }
    }

    /// Gives up on the entry because the process is exiting. A task then polls for itself, and a
    /// callback is never run.
    pub fn abandon(&self) {
        let mut state = unpoisoned(self.state.lock());
        if let State::Waiting(Waiting { recipient: Recipient::Task { mailbox, .. }, .. }) = &*state
        {
            let mailbox = mailbox.clone();
            drop(state);
            mailbox.wake();
        } else if matches!(*state, State::Waiting(_)) {
            std::mem::forget(std::mem::replace(&mut *state, State::Released));
        }
    }
}
