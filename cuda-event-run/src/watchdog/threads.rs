//! The wrapped call that each thread is in, and the stream that it is polling.

use crate::driver::Handle;
use crate::queues::{Queue, StreamId};
use crate::sync::lock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

static THREADS: Mutex<Vec<Weak<ThreadNote>>> = Mutex::new(Vec::new());

/// What a call waits for, or adds work to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Stream(StreamId),
    Event(Handle),
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    /// The call's purpose is to wait for the device.
    Waiting,
    /// The thread has asked several times whether work has finished, and launched none meanwhile.
    Polling,
    Launching,
    /// A call that is slow may have other reasons, such as compiling.
    Other,
}

/// A thread that is in a call or polling, as the watchdog has seen it. The watchdog alone reads the
/// clock, so that calls need not.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub thread: u32,
    pub call: &'static str,
    pub target: Target,
    pub activity: Activity,
    /// The look that first saw it. Operations from before then are *ahead* of it.
    pub first_look: u64,
    pub first_seen: Duration,
    /// False for a poller that has not asked again since the last look.
    pub is_active: bool,
}

pub struct ThreadNote {
    /// The number that `top` and debuggers show.
    id: u32,
    is_in_call: AtomicBool,
    doing: Mutex<Doing>,
}

#[derive(Default)]
struct Doing {
    call: Option<Note>,
    poll: Option<Poll>,
}

struct Note {
    call: &'static str,
    target: Target,
    activity: Activity,
    sighting: Option<(u64, Duration)>,
}

struct Poll {
    note: Note,
    queue: Arc<Queue>,
    /// How many looks have passed since the thread last asked about that queue.
    quiet_looks: u32,
}

impl ThreadNote {
    pub fn for_this_thread() -> Arc<Self> {
        let id = rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs();
        let note = Arc::new(Self { id, is_in_call: false.into(), doing: Mutex::default() });
        lock(&THREADS).push(Arc::downgrade(&note));
        note
    }

    #[inline]
    pub fn enter(&self, call: &'static str, target: Target, activity: Activity) {
        let mut doing = lock(&self.doing);
        doing.call = Some(Note { call, target, activity, sighting: None });
        if activity == Activity::Launching {
            doing.poll = None;
        }
        self.is_in_call.store(true, Relaxed);
    }

    #[inline]
    pub fn leave(&self) {
        self.is_in_call.store(false, Relaxed);
    }

    /// Notes that the thread has been told that work in `queue` has not finished. A thread that
    /// asks about several streams in turn is taken to wait for the first, while it goes on asking.
    pub fn poll(&self, call: &'static str, target: Target, queue: Arc<Queue>) {
        const ABANDONED_AFTER_LOOKS: u32 = 16;
        match &mut lock(&self.doing).poll {
            Some(poll) if Arc::ptr_eq(&poll.queue, &queue) => {
                (poll.note.call, poll.note.target, poll.quiet_looks) = (call, target, 0);
            }
            Some(poll) if poll.quiet_looks < ABANDONED_AFTER_LOOKS && poll.queue.len() > 0 => {}
            other => {
                let note = Note { call, target, activity: Activity::Polling, sighting: None };
                *other = Some(Poll { note, queue, quiet_looks: 0 });
            }
        }
    }
}

/// Returns the threads that are in a call or polling, and forgets those that have ended.
pub fn waiters(look: u64, now: Duration) -> Vec<Waiter> {
    let mut waiters = Vec::new();
    lock(&THREADS).retain(|thread| {
        let Some(thread) = thread.upgrade() else { return false };
        let mut see = |note: &mut Note, is_active| {
            let (first_look, first_seen) = *note.sighting.get_or_insert((look, now));
            let Note { call, target, activity, .. } = *note;
            let thread = thread.id;
            waiters.push(Waiter {
                thread,
                call,
                target,
                activity,
                first_look,
                first_seen,
                is_active,
            });
        };
        let Doing { call, poll } = &mut *lock(&thread.doing);
        if let Some(note) = call.as_mut().filter(|_| thread.is_in_call.load(Relaxed)) {
            see(note, true);
        }
        // Once the work that it first asked about has finished, the next question starts afresh.
        poll.take_if(|Poll { note, queue, .. }| {
            let first_look = note.sighting.map_or(look, |(first_look, _)| first_look);
            queue.read(|_, operations| operations.front().is_none_or(|it| it.look > first_look))
        });
        if let Some(Poll { note, quiet_looks, .. }) = poll {
            see(note, *quiet_looks == 0);
            *quiet_looks = quiet_looks.saturating_add(1);
        }
        true
    });
    waiters
}
