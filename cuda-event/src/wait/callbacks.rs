//! The thread for users' code: callbacks, and drops that may block.

use super::threads::{self, LazyThread, shielded};
use crate::error::Result;
use crate::lock::unpoisoned;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};

pub(super) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

pub(super) struct Queue {
    calls: Mutex<VecDeque<(Callback, Result<()>)>>,
    filled: Condvar,
}

static QUEUE: Queue = Queue { calls: Mutex::new(VecDeque::new()), filled: Condvar::new() };

pub(super) fn queue() -> Result<&'static Queue> {
    static THREAD: LazyThread = LazyThread::new("cuda-event-call", run);
    THREAD.start()?;
    Ok(&QUEUE)
}

impl Queue {
    pub fn push(&self, callback: Callback, outcome: Result<()>) {
        unpoisoned(self.calls.lock()).push_back((callback, outcome));
        self.filled.notify_one();
    }
}

fn run() {
    loop {
        let calls = unpoisoned(QUEUE.calls.lock());
        let batch = std::mem::take(&mut *unpoisoned(
            QUEUE.filled.wait_while(calls, |calls| calls.is_empty()),
        ));
        for (callback, outcome) in batch {
            shielded(|| callback(outcome));
        }
    }
}

/// Drops a value whose drop may block or run users' code, which the reactor must never do.
pub(crate) fn drop_off_reactor(value: impl Send + 'static) {
    if threads::on_reactor() {
        drop_later(value);
    }
}

/// Drops a value on the callback thread, or leaks it if that cannot start.
pub(crate) fn drop_later(value: impl Send + 'static) {
    match queue() {
        Ok(queue) => queue.push(Box::new(move |_| drop(value)), Ok(())),
        Err(_) => std::mem::forget(value),
    }
}
