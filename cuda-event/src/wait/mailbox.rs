//! The hand-off from the reactor to one task.

use super::pacer::Pacer;
use super::sync::Mutex;
use super::threads::shielded;
use crate::error::Result;
use crate::lock::unpoisoned;
use std::task::Waker;
use std::time::Instant;

pub(super) enum Message {
    /// The source at this index has ended.
    Ended(Result<usize>),
    /// A source is nearly due. An idle executor is slow to wake, so the task polls it itself.
    Due(Box<PollWindow>),
}

#[derive(Clone, Copy)]
pub(super) struct PollWindow {
    pub index: usize,
    pub until: Instant,
    pub pacer: Pacer,
}

#[derive(Default)]
pub(super) struct Mailbox(Mutex<(Option<Message>, Option<Waker>)>);

impl Mailbox {
    /// Leaves news and wakes the task. The first ending is never overwritten.
    pub fn post(&self, news: Message) {
        let mut slot = unpoisoned(self.0.lock());
        if !matches!(slot.0, Some(Message::Ended(_))) {
            slot.0 = Some(news);
        }
        let waker = slot.1.take();
        drop(slot);
        shielded(|| waker.into_iter().for_each(Waker::wake));
    }

    /// Takes any news, and leaves `waker` for the next.
    pub fn take(&self, waker: &Waker) -> Option<Message> {
        // Cloning and dropping a waker run the executor's code, so both stay outside the lock.
        let waker = waker.clone();
        let mut slot = unpoisoned(self.0.lock());
        let (news, _replaced) = (slot.0.take(), slot.1.replace(waker));
        drop(slot);
        news
    }
}
