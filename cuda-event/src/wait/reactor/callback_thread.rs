//! The thread for users' code and for whatever can block: callbacks, and drops.

use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::os::threads::{self, DriverAccess, LazyThread, Role, shielded};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{LazyLock, Mutex, OnceLock};

type Call = Box<dyn FnOnce() + Send>;

pub struct CallbackThread {
    sender: Sender<Call>,
    /// Only the thread itself locks this.
    receiver: Mutex<Receiver<Call>>,
    /// How many calls were pushed and have not returned.
    backlog: AtomicUsize,
}

static CALLBACKS: LazyLock<CallbackThread> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    CallbackThread { sender, receiver: Mutex::new(receiver), backlog: AtomicUsize::new(0) }
});
static PREPARE: OnceLock<fn()> = OnceLock::new();

/// Gives the callback thread a function to run ahead of each call.
pub fn before_callbacks(prepare: fn()) {
    PREPARE.get_or_init(|| prepare);
}

impl CallbackThread {
    pub fn started() -> Result<&'static Self> {
        static THREAD: LazyThread = LazyThread::new("cuda-event-call", || CALLBACKS.run());
        THREAD.start().map(|()| &*CALLBACKS)
    }

    pub fn push(&self, call: impl FnOnce() + Send + 'static) {
        self.backlog.fetch_add(1, Relaxed);
        self.sender.send(Box::new(call)).expect("the receiver is never dropped");
    }

    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    fn run(&self) {
        threads::set_role(Role::Callbacks);
        for call in unpoisoned(self.receiver.lock()).iter() {
            if let Some(_access) = DriverAccess::begin() {
                PREPARE.get().inspect(|prepare| prepare());
                shielded(call);
            } else {
                // Even dropping it could call a driver that is shutting down.
                std::mem::forget(call);
            }
            self.backlog.fetch_sub(1, Relaxed);
        }
    }
}

/// Drops a value whose drop may block. The reactor must not block, and can come here if a waker
/// drops its task, so it leaves the value to the callback thread.
pub fn drop_off_reactor(value: impl Send + 'static) {
    if threads::role() == Some(Role::Reactor) {
        drop_later(value);
    }
}

/// Drops a value on the callback thread, or leaks it if that cannot start.
pub fn drop_later(value: impl Send + 'static) {
    match CallbackThread::started() {
        Ok(thread) => thread.push(move || drop(value)),
        Err(_) => std::mem::forget(value),
    }
}
