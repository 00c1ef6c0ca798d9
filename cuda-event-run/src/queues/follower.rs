//! The list of queues that have unfinished work, and the one thread that follows them.

use super::queue::{FAULTED, LOOKS, Queue};
use crate::driver::Relaxed;
use crate::sync::{self, Pausable, lock};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed as Unordered, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Other processes know by this that ours has started CUDA.
pub const THREAD_NAME: &str = "cuda-event-next";
/// The sleep between looks. Two looks must fit in the window in which a fault can be placed.
const PERIOD: Duration = Duration::from_micros(800);
/// That makes a round about 10 ms.
const LOOKS_IN_A_ROUND: u32 = 12;
/// The thread parks after this many rounds with nothing to follow, since waking it costs a launch time.
const IDLE_ROUNDS: u32 = 10;
/// A queue keeps up if it finishes at least this many operations in a round, and has fewer left.
const MANY_OPERATIONS: u64 = 256;
const MAX_UNFOLLOWED: usize = 8;
const MAX_STOP: Duration = Duration::from_millis(200);

/// The queues by their addresses. One that has emptied stays until the next round.
static BUSY: LazyLock<Mutex<FxHashMap<usize, Busy>>> = LazyLock::new(Mutex::default);
/// The latest closed queues whose last operations have no event, and so may still be running.
static UNFOLLOWED: Mutex<VecDeque<Arc<Queue>>> = Mutex::new(VecDeque::new());
static THREAD: OnceLock<Thread> = OnceLock::new();
static IS_PARKED: AtomicBool = AtomicBool::new(false);
/// While this is set no queue counts as keeping up, so kernels share no events.
pub static NEEDS_EVERY_EVENT: AtomicBool = AtomicBool::new(false);
static QUESTIONS: Pausable = Pausable::new();
static SIGHT: Mutex<Sight> = Mutex::new(Sight { last_look: None, unanswered_since: None });

struct Sight {
    /// When the last look that the driver answered began, and the count of looks before it.
    last_look: Option<(Instant, u64)>,
    /// When its latest question began, if a look is under way or has met a fault.
    unanswered_since: Option<Instant>,
}

struct Busy {
    queue: Arc<Queue>,
    finished_before: u64,
}

/// Returns whether the thread could be started.
pub fn start() -> bool {
    sync::spawn(THREAD_NAME, run).is_some_and(|thread| THREAD.set(thread).is_ok())
}

/// Returns once the thread has made its last driver call, unless it is blocked. It can be so for
/// good, if a signal's handler exits while its thread holds a lock of ours or of the driver's.
pub fn stop() {
    std::mem::forget(QUESTIONS.pause_within(MAX_STOP));
}

/// Call this after adding an operation to an empty queue.
pub fn list(queue: &Arc<Queue>, finished_before: u64) {
    let new = || Busy { queue: queue.clone(), finished_before };
    lock(&BUSY).entry(Arc::as_ptr(queue).addr()).or_insert_with(new);
}

/// Call this after recording a progress event.
#[inline]
pub fn wake() {
    if IS_PARKED.load(SeqCst) && IS_PARKED.swap(false, SeqCst) {
        THREAD.get().inspect(|thread| thread.unpark());
    }
}

/// Returns the queues that have unfinished operations, and that are `wanted`.
pub fn busy_queues(wanted: impl Fn(&Queue) -> bool) -> Vec<Arc<Queue>> {
    let busy = lock(&BUSY);
    let queues = busy.values().map(|busy| &busy.queue);
    queues.filter(|queue| queue.len() > 0 && wanted(queue)).cloned().collect()
}

/// Takes the `wanted` ones of the closed queues that may still have work running.
pub fn take_unfollowed(wanted: impl Fn(&Queue) -> bool) -> Vec<Arc<Queue>> {
    let mut unfollowed = lock(&UNFOLLOWED);
    let taken = Vec::from_iter(unfollowed.iter().filter(|queue| wanted(queue)).cloned());
    unfollowed.retain(|queue| !wanted(queue));
    taken
}

/// Returns the queue whose oldest operation is the oldest of all.
pub fn longest_busy() -> Option<Arc<Queue>> {
    let oldest =
        |queue: &Arc<Queue>| queue.read(|_, all| all.front().map_or(u64::MAX, |it| it.look));
    busy_queues(|_| true).into_iter().min_by_key(oldest)
}

/// Returns the count of looks before the last one, if that began within `window` of the driver's
/// first failure. The question that first fails can take half a second, so its start is what counts.
pub fn last_look_within(window: Duration) -> Option<u64> {
    let Sight { last_look, unanswered_since } = *lock(&SIGHT);
    let (began, count) = last_look?;
    (unanswered_since.unwrap_or_else(Instant::now) - began < window).then_some(count)
}

/// Finds how far each stream has got. Returns false if some could not be asked about. Call it in
/// the relaxed capture mode.
pub fn advance_all() -> bool {
    advance_all_with(|| {})
}

fn advance_all_with(before_each_question: impl Fn()) -> bool {
    let ask_all = || {
        let queues = busy_queues(|_| true);
        let may_ask = || queues.iter().all(|queue| !queue.context.questions.is_paused());
        let could_ask = may_ask();
        for queue in &queues {
            queue.advance(|event| {
                before_each_question();
                queue.context.has_finished(event)
            });
        }
        could_ask && may_ask()
    };
    QUESTIONS.run(ask_all) == Some(true)
}

fn run() {
    let Some(Some(_relaxed)) = QUESTIONS.run(Relaxed::new) else { return };
    loop {
        // The flag goes up before we look, so a new event is either seen or wakes us.
        IS_PARKED.store(true, SeqCst);
        if !has_events() {
            thread::park();
        }
        IS_PARKED.store(false, SeqCst);
        let mut idle_rounds = 0;
        while idle_rounds < IDLE_ROUNDS {
            for _ in 0..LOOKS_IN_A_ROUND {
                look();
                thread::sleep(PERIOD);
            }
            idle_rounds = if end_round() || has_events() { 0 } else { idle_rounds + 1 };
        }
    }
}

fn look() {
    let (began, count) = (Instant::now(), LOOKS.fetch_add(1, Unordered));
    let was_answered = advance_all_with(|| {
        if lock(&FAULTED).is_empty() {
            lock(&SIGHT).unanswered_since = Some(Instant::now());
        }
    });
    let has_faulted = !lock(&FAULTED).is_empty();
    let mut sight = lock(&SIGHT);
    if has_faulted {
        sight.unanswered_since.get_or_insert(began);
    } else {
        sight.last_look = was_answered.then_some((began, count)).or(sight.last_look);
        sight.unanswered_since = None;
    }
}

fn has_events() -> bool {
    busy_queues(|_| true).iter().any(|queue| queue.last_marked().is_some())
}

/// Returns whether any operation has finished since the last round.
fn end_round() -> bool {
    for queue in busy_queues(|_| true) {
        if queue.is_closed() && queue.last_marked().is_none() {
            // Its last operations shared an event that can no longer be recorded.
            queue.fail(cuda_event::sys::CUresult::CUDA_ERROR_INVALID_HANDLE);
            let mut unfollowed = lock(&UNFOLLOWED);
            unfollowed.truncate(MAX_UNFOLLOWED - 1);
            unfollowed.push_front(queue);
        }
    }
    let mut has_moved = false;
    lock(&BUSY).retain(|_, Busy { queue, finished_before }| {
        let (finished, left) = queue.read(|first, operations| (first, operations.len() as u64));
        let newly = finished.saturating_sub(std::mem::replace(finished_before, finished));
        // A round with little work says nothing, so the next burst goes on as the last one did.
        let is_behind = left >= MANY_OPERATIONS || left > 0 && newly == 0;
        if is_behind || newly >= MANY_OPERATIONS {
            queue.keeps_up.store(!is_behind && !NEEDS_EVERY_EVENT.load(Unordered), Unordered);
        }
        has_moved |= newly > 0;
        left > 0 || newly > 0
    });
    has_moved
}
