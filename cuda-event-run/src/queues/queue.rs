//! One stream's unfinished operations.
//!
//! Operations are numbered from zero, in the order in which they were added. Each was queued before
//! it was added, and its event is recorded after that. So a finished event proves that all
//! operations up to its own have finished, even if several threads use the stream.
//!
//! The lock is never held across a driver call. An event can therefore be reused while somebody is
//! asking about it, but only once its operation is known to have finished, so no answer misleads.

use super::captures;
use super::context::Context;
use super::kernels::Kernel;
use super::room::Room;
use super::stream_id::StreamId;
use crate::driver::Handle;
use crate::fault_kinds::FaultKind;
use crate::python::Stack;
use crate::sync::lock;
use cuda_event::sys::CUresult;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

/// Operations past this many go unseen.
const MAX_OPERATIONS: usize = 1 << 14;
/// The driver holds about a thousand launches, but any number of records and waits. Those must
/// leave room for the launches, which are what shows progress.
const MAX_FOR_RECORDS: usize = MAX_OPERATIONS / 2;

/// How often the follower and the watchdog have looked. It stands in for the time, so that a launch
/// reads no clock.
pub static LOOKS: AtomicU64 = AtomicU64::new(0);
/// The queues that a fault has ended, until it has been reported.
pub static FAULTED: Mutex<Vec<(CUresult, Arc<Queue>)>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub enum Work {
    Kernel(Kernel),
    Graph(Handle),
    Copy,
    Fill,
    HostFunction,
    /// A wait for an event, with the place of that event's record if we saw it.
    Wait(Option<Place>),
    /// The record of an event.
    Record,
    /// Other work, by the name of its call.
    Other(&'static str),
}

impl Work {
    pub fn is_launch(&self) -> bool {
        matches!(self, Self::Kernel(_) | Self::Graph(_))
    }

    /// Whether it may wait for a word of memory or a semaphore, which anybody could set.
    pub fn waits_for_value(&self) -> bool {
        matches!(self, Self::Other(call) if call.contains("Wait") || call.contains("BatchMemOp"))
    }
}

/// Who queued an operation.
#[derive(Clone, Default)]
pub struct Origin {
    pub thread: u32,
    pub stack: Stack,
}

#[derive(Clone)]
pub struct Operation {
    pub work: Work,
    pub origin: Origin,
    /// The count of looks when it was queued.
    pub look: u64,
    /// The place of its call's start among those of all its context's streams.
    pub order: u64,
    /// The `order` of the last call that had started once its event was recorded. Another thread's
    /// work up to there may be ahead of that event.
    pub marked_at: u64,
    /// `None` if it shares the next operation's progress event.
    pub event: Option<Handle>,
}

/// One operation of one queue.
#[derive(Clone)]
pub struct Place {
    pub queue: Arc<Queue>,
    pub number: u64,
}

pub struct Queue {
    pub id: StreamId,
    pub stream: Handle,
    pub context: &'static Context,
    /// The handle of the green context that the stream is in, or else of `context`.
    pub owner: Handle,
    /// Whether it is the legacy stream, or one that takes turns with that.
    pub is_blocking: bool,
    /// Whether the device has lately finished many operations, as fast as they came.
    pub keeps_up: AtomicBool,
    pub room: Mutex<Room>,
    /// Set once the stream is destroyed. Its operations still finish.
    is_closed: AtomicBool,
    /// The number of unfinished operations, for reading without the lock.
    length: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
pub struct Contents {
    pub operations: VecDeque<Operation>,
    /// How many have finished, which is the number of the oldest that has not.
    pub finished: u64,
    pub finished_communications: u64,
    /// The count of looks when the last was found to have finished.
    pub finished_at: u64,
    /// The frames of the last that has finished, among those that had any.
    pub finished_stack: Stack,
    /// The last kernel or graph that has finished.
    pub finished_launch: Option<Operation>,
    /// The count of looks when the oldest was found to be the oldest.
    pub moved_at: u64,
}

#[derive(Default)]
struct State {
    contents: Contents,
    /// How many operations have finished. `contents` catches up with this only when somebody needs
    /// it to, which is usually the launching thread: its cache has the operations, and the
    /// follower's does not.
    finished: u64,
    /// Why nothing more can be known, such as a fault, and the contents until then.
    failure: Option<Box<(CUresult, Contents)>>,
}

impl Contents {
    /// Returns the number that the next operation will get.
    fn end(&self) -> u64 {
        self.finished + self.operations.len() as u64
    }

    fn index(&self, number: u64) -> Option<usize> {
        number.checked_sub(self.finished).map(|index| index as usize)
    }
}

impl Queue {
    pub fn new(
        id: StreamId,
        stream: Handle,
        context: &'static Context,
        owner: Handle,
        is_blocking: bool,
    ) -> Arc<Self> {
        let (keeps_up, room, is_closed, length, state) = Default::default();
        Arc::new(Self {
            id,
            stream,
            context,
            owner,
            is_blocking,
            keeps_up,
            room,
            is_closed,
            length,
            state,
        })
    }

    pub fn is_legacy(&self) -> bool {
        matches!(self.id, StreamId::Legacy { .. })
    }

    /// Whether work in either stream waits for earlier work in the other, because one is the
    /// legacy stream.
    pub fn takes_turns_with(&self, other: &Self) -> bool {
        self.owner == other.owner
            && (self.is_blocking && other.is_blocking)
            && self.is_legacy() != other.is_legacy()
    }

    /// Whether a wait for this stream covers the work in `other`.
    pub fn covers(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.is_legacy() && self.takes_turns_with(other)
    }

    pub fn is_in(&self, context: Handle) -> bool {
        self.owner == context || self.context.handle == context
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }

    pub fn len(&self) -> usize {
        self.length.load(Relaxed)
    }

    pub fn finished(&self) -> u64 {
        lock(&self.state).finished
    }

    /// Lends the unfinished operations to `read`, with the number of the first.
    pub fn read<T>(&self, read: impl FnOnce(u64, &VecDeque<Operation>) -> T) -> T {
        let contents = &self.settled().contents;
        read(contents.finished, &contents.operations)
    }

    /// After a failure, these are the contents until then.
    pub fn contents(&self) -> Contents {
        let state = self.settled();
        state.failure.as_ref().map_or(&state.contents, |failure| &failure.1).clone()
    }

    /// Returns the contents, with only the oldest unfinished operations.
    pub fn front(&self, most: usize) -> Contents {
        let contents = &self.settled().contents;
        let operations = contents.operations.iter().take(most).cloned().collect();
        let finished_stack = contents.finished_stack.clone();
        Contents { operations, finished_stack, finished_launch: None, ..*contents }
    }

    /// Adds an operation that the driver has taken. Returns its number, and whether it is the only one.
    pub fn push(&self, work: Work, origin: Origin, order: u64) -> Option<(u64, bool)> {
        let look = LOOKS.load(Relaxed);
        let State { contents, failure, .. } = &mut *self.settled();
        let ahead = contents.operations.len();
        let is_record = matches!(work, Work::Record | Work::Wait(_));
        let room = if is_record { MAX_FOR_RECORDS } else { MAX_OPERATIONS };
        (ahead < room && failure.is_none()).then(|| {
            if ahead == 0 {
                contents.moved_at = look;
            }
            contents.operations.push_back(Operation {
                work,
                origin,
                look,
                order,
                marked_at: 0,
                event: None,
            });
            self.length.store(ahead + 1, Relaxed);
            (contents.finished + ahead as u64, ahead == 0)
        })
    }

    /// Records an operation's progress event, and returns whether that could be done. The calling
    /// thread must be one for which `stream` means this stream.
    pub fn mark(&self, number: u64) -> bool {
        // SAFETY: records are paused after a stream is closed and before it is destroyed, and also
        // while a capture begins.
        let record = || unsafe {
            let runs = !self.is_closed() && !captures::takes(self.stream);
            runs.then(|| self.context.record(self.stream))?
        };
        let Some(event) = self.context.records.run(record).flatten() else { return false };
        let contents = &mut lock(&self.state).contents;
        match contents.index(number).and_then(|index| contents.operations.get_mut(index)) {
            Some(it) => (it.event, it.marked_at) = (Some(event), self.context.operations()),
            None => self.context.reuse([event]),
        }
        true
    }

    /// Returns the number of the latest unfinished operation.
    pub fn last(&self) -> Option<u64> {
        let state = lock(&self.state);
        (state.finished..state.contents.end()).next_back()
    }

    /// Returns the latest unfinished operation that has a progress event.
    pub fn last_marked(self: &Arc<Self>) -> Option<Place> {
        let (number, _) = self.marked_within(0, u64::MAX)?;
        Some(Place { queue: self.clone(), number })
    }

    /// Returns the last operation with an event among those numbered from `first` to `last`.
    fn marked_within(&self, first: u64, last: u64) -> Option<(u64, Handle)> {
        let State { contents, finished, .. } = &*lock(&self.state);
        let numbers = first.max(*finished)..last.saturating_add(1).min(contents.end());
        let event_of = |number| contents.operations[(number - contents.finished) as usize].event;
        numbers.rev().find_map(|number| Some((number, event_of(number)?)))
    }

    /// Notes that all operations up to `number` have finished.
    pub fn finish_through(&self, number: u64) {
        let State { contents, finished, .. } = &mut *lock(&self.state);
        let now_finished = contents.end().min(number + 1);
        if now_finished > *finished {
            (*finished, contents.moved_at) = (now_finished, LOOKS.load(Relaxed));
            contents.finished_at = contents.moved_at;
            self.length.store((contents.end() - now_finished) as usize, Relaxed);
        }
    }

    /// Locks the state, and takes the finished operations out of its contents.
    #[inline]
    fn settled(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        let count = (state.finished - state.contents.finished) as usize;
        let Contents {
            operations,
            finished,
            finished_communications,
            finished_stack,
            finished_launch,
            ..
        } = &mut state.contents;
        if count > 0 {
            *finished += count as u64;
            if let Some(launch) = operations.range(..count).rfind(|it| it.work.is_launch()) {
                *finished_launch = Some(launch.clone());
            }
            self.context.reuse(operations.drain(..count).filter_map(|operation| {
                *finished_communications +=
                    u64::from(matches!(operation.work, Work::Kernel(it) if it.is_communication));
                if !operation.origin.stack.is_empty() {
                    *finished_stack = operation.origin.stack;
                }
                operation.event
            }));
        }
        state
    }

    /// Gives up on the unfinished operations, and on all later ones.
    pub fn fail(self: &Arc<Self>, code: CUresult) {
        let State { contents, failure: failure @ None, .. } = &mut *self.settled() else { return };
        let empty = Contents { finished: contents.finished, ..Contents::default() };
        *failure = Some(Box::new((code, std::mem::replace(contents, empty))));
        if FaultKind::of(code).is_some() {
            lock(&FAULTED).push((code, self.clone()));
        }
        self.length.store(0, Relaxed);
    }

    /// Finds how far the device has got, by a binary search. `ask` is [`Context::has_finished`].
    pub fn advance(self: &Arc<Self>, ask: impl Fn(Handle) -> Result<bool, CUresult>) {
        let Some(last) = self.last() else { return };
        let mut unknown = self.finished()..last + 1;
        // The latest is tried first, since usually everything has finished.
        let mut probe = last;
        while !unknown.is_empty() {
            match self.marked_within(unknown.start, probe).map(|(at, event)| (at, ask(event))) {
                Some((_, Err(code))) => return self.fail(code),
                Some((number, Ok(false))) => unknown.end = number,
                Some((number, Ok(true))) => {
                    self.finish_through(number);
                    unknown.start = probe + 1;
                }
                None => unknown.start = probe + 1,
            }
            probe = unknown.start + unknown.end.saturating_sub(unknown.start) / 2;
        }
    }
}

impl Place {
    /// Whether the operation is not yet known to have finished. This asks the driver nothing.
    pub fn is_pending(&self) -> bool {
        let state = lock(&self.queue.state);
        (state.finished..state.contents.end()).contains(&self.number)
    }

    /// Whether it is pending, and has a progress event of its own.
    pub fn can_be_polled(&self) -> bool {
        self.queue.marked_within(self.number, self.number).is_some()
    }

    /// Asks the driver, unless the answer is known. Call it in the relaxed capture mode.
    pub fn has_finished(&self) -> Result<bool, CUresult> {
        let Self { queue, number } = self;
        let Some((_, event)) = queue.marked_within(*number, *number) else {
            let state = lock(&queue.state);
            return if state.finished > *number {
                Ok(true)
            } else {
                state.failure.as_ref().map_or(Ok(false), |failure| Err(failure.0))
            };
        };
        let has_finished = queue.context.has_finished(event)?;
        if has_finished {
            queue.finish_through(*number);
        }
        Ok(has_finished)
    }
}
