//! The wrapped call that each thread is in, and the stream that it is polling.
//!
//! A thread describes its call with plain stores, since even a free lock would slow a launch by a
//! percent. The watchdog trusts them only if the thread's count of steps is the same before and
//! after it reads them. The watchdog alone reads the clock.

use crate::driver::{Handle, Real};
use crate::queues::{Queue, StreamId};
use crate::sync::{self, lock};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// A thread that asks about several streams in turn is taken to wait for the first, until it has
/// not asked about that for this many looks.
const ABANDONED_AFTER_LOOKS: u32 = 16;

static THREADS: Mutex<Vec<Weak<ThreadNote>>> = Mutex::new(Vec::new());

/// What a call waits for, or adds work to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Stream(StreamId),
    Event(Handle),
    /// An event, by the stream of the record that was pending when the wait began.
    Record(StreamId),
    Context(Handle),
    /// Any work of the process.
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    /// The call's purpose is to wait for the device.
    Waiting,
    /// The thread keeps asking whether work has finished, and launches none meanwhile.
    Polling,
    Launching,
    /// A call that is slow may have other reasons, such as compiling.
    Other,
}

/// A thread that is in a call or polling, as the watchdog has seen it.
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

#[derive(Default)]
pub struct ThreadNote {
    /// The number that `top` and debuggers show.
    pub id: u32,
    /// It goes up when the thread enters a call and when it leaves, so it is odd in between.
    steps: AtomicU64,
    launches: AtomicU64,
    call: AtomicPtr<Real>,
    /// The call's activity and target, as [`encode`] gives them.
    words: [AtomicUsize; 3],
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The call that the watchdog saw last, with the count of steps.
    call: Option<(u64, Waiter)>,
    poll: Option<Poll>,
}

struct Poll {
    call: &'static str,
    target: Target,
    /// `None` if the work is another process's.
    queue: Option<Arc<Queue>>,
    launches: u64,
    first_seen: Option<(u64, Duration)>,
    /// How many looks have passed since the thread last asked about that queue.
    quiet_looks: u32,
}

impl Poll {
    fn is_about(&self, target: Target, queue: Option<&Arc<Queue>>) -> bool {
        self.queue.as_ref().zip(queue).map_or(self.target == target, |(a, b)| Arc::ptr_eq(a, b))
    }

    fn may_be_pending(&self) -> bool {
        self.queue.as_ref().is_none_or(|queue| queue.len() > 0)
    }
}

impl ThreadNote {
    pub fn for_this_thread() -> Arc<Self> {
        let note = Arc::new(Self { id: sync::this_thread(), ..Self::default() });
        lock(&THREADS).push(Arc::downgrade(&note));
        note
    }

    /// A call may enter again, once it knows more.
    #[inline]
    pub fn enter(&self, call: &'static Real, target: Target, activity: Activity) {
        self.leave();
        fence(Release);
        self.call.store(std::ptr::from_ref(call).cast_mut(), Relaxed);
        self.words
            .iter()
            .zip(encode(target, activity))
            .for_each(|(to, word)| to.store(word, Relaxed));
        let launches = self.launches.load(Relaxed) + u64::from(activity == Activity::Launching);
        self.launches.store(launches, Relaxed);
        self.steps.store(self.steps.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn leave(&self) {
        self.steps.store(self.steps.load(Relaxed).next_multiple_of(2), Relaxed);
    }

    /// Notes that the thread has been told that work in `queue` has not finished.
    pub fn poll(&self, call: &'static str, target: Target, queue: Option<Arc<Queue>>) {
        let launches = self.launches.load(Relaxed);
        let poll = &mut lock(&self.seen).poll;
        match poll.as_mut().filter(|poll| poll.launches == launches) {
            Some(poll) if poll.is_about(target, queue.as_ref()) => {
                (poll.call, poll.target, poll.quiet_looks) = (call, target, 0);
            }
            Some(poll) if poll.quiet_looks < ABANDONED_AFTER_LOOKS && poll.may_be_pending() => {}
            _ => {
                *poll =
                    Some(Poll { call, target, queue, launches, first_seen: None, quiet_looks: 0 })
            }
        }
    }

    /// Notes that the thread has been told that the target's work has finished.
    pub fn end_poll(&self, target: Target) {
        lock(&self.seen).poll.take_if(|poll| poll.target == target);
    }

    fn in_call(&self, first_look: u64, first_seen: Duration) -> Option<Waiter> {
        let steps = self.steps.load(Acquire);
        let (call, words) =
            (self.call.load(Relaxed), self.words.each_ref().map(|it| it.load(Relaxed)));
        fence(Acquire);
        (steps % 2 == 1 && self.steps.load(Relaxed) == steps).then_some(())?;
        let seen = &mut lock(&self.seen).call;
        seen.take_if(|(steps_then, _)| *steps_then != steps);
        // SAFETY: `enter` has stored a reference to a static.
        let (call, (target, activity)) = (unsafe { &*call }.name, decode(words));
        let (thread, is_active) = (self.id, true);
        let new = Waiter { thread, call, target, activity, first_look, first_seen, is_active };
        Some(seen.get_or_insert((steps, new)).1)
    }

    fn polling(&self, look: u64, now: Duration, max_quiet_looks: u32) -> Option<Waiter> {
        let poll = &mut lock(&self.seen).poll;
        // Once the work that it first asked about has finished, the next question starts afresh.
        poll.take_if(|poll| {
            let (first_look, _) = *poll.first_seen.get_or_insert((look, now));
            let has_got_past = |queue: &Arc<Queue>| {
                queue.read(|_, all| all.front().is_none_or(|it| it.look > first_look))
            };
            poll.launches != self.launches.load(Relaxed)
                || poll.quiet_looks > max_quiet_looks
                || poll.queue.as_ref().is_some_and(has_got_past)
        });
        let poll = poll.as_mut()?;
        let (Poll { call, target, .. }, (first_look, first_seen)) = (&*poll, poll.first_seen?);
        let (call, target, is_active) = (*call, *target, poll.quiet_looks == 0);
        poll.quiet_looks = poll.quiet_looks.saturating_add(1);
        let (thread, activity) = (self.id, Activity::Polling);
        Some(Waiter { thread, call, target, activity, first_look, first_seen, is_active })
    }
}

/// Returns the threads that are in a call or polling, and forgets those that have ended. One that
/// asks only after more than `max_quiet_looks` is doing something else, and is not polling.
pub fn waiters(look: u64, now: Duration, max_quiet_looks: u32) -> Vec<Waiter> {
    let mut waiters = Vec::new();
    lock(&THREADS).retain(|thread| {
        let Some(thread) = thread.upgrade() else { return false };
        waiters.extend(thread.in_call(look, now).into_iter().chain(thread.polling(
            look,
            now,
            max_quiet_looks,
        )));
        true
    });
    waiters
}

const ACTIVITIES: [Activity; 4] =
    [Activity::Waiting, Activity::Polling, Activity::Launching, Activity::Other];

#[inline]
fn encode(target: Target, activity: Activity) -> [usize; 3] {
    let of_stream = |stream, first_kind: usize| match stream {
        StreamId::Created(stream) => (first_kind, stream, 0),
        StreamId::Legacy { context } => (first_kind + 1, context, 0),
        StreamId::PerThread { context, thread } => (first_kind + 2, context, thread),
    };
    let (kind, Handle(handle), thread) = match target {
        Target::Stream(stream) => of_stream(stream, 0),
        Target::Record(stream) => of_stream(stream, 3),
        Target::Event(event) => (6, event, 0),
        Target::Context(context) => (7, context, 0),
        Target::Device => (8, Handle(0), 0),
    };
    [kind * ACTIVITIES.len() + activity as usize, handle, thread as usize]
}

fn decode([kinds, handle, thread]: [usize; 3]) -> (Target, Activity) {
    let (handle, thread) = (Handle(handle), thread as libc::pthread_t);
    let stream = |kind| match kind {
        0 => StreamId::Created(handle),
        1 => StreamId::Legacy { context: handle },
        _ => StreamId::PerThread { context: handle, thread },
    };
    let target = match kinds / ACTIVITIES.len() {
        kind @ 0..3 => Target::Stream(stream(kind)),
        kind @ 3..6 => Target::Record(stream(kind - 3)),
        6 => Target::Event(handle),
        7 => Target::Context(handle),
        _ => Target::Device,
    };
    (target, ACTIVITIES[kinds % ACTIVITIES.len()])
}

#[test]
fn a_call_is_read_as_it_was_noted() {
    let context = Handle(0x100);
    let streams = [
        StreamId::Created(context),
        StreamId::Legacy { context },
        StreamId::PerThread { context, thread: 7 },
    ];
    let others = [Target::Event(context), Target::Context(context), Target::Device];
    for target in [streams.map(Target::Stream), streams.map(Target::Record), others].concat() {
        for activity in ACTIVITIES {
            assert_eq!(decode(encode(target, activity)), (target, activity));
        }
    }
}
