//! The list of queues that have unfinished work, and the one thread that follows them.

use super::queue::Queue;
use crate::driver::Relaxed;
use crate::sync::{self, Pausable, lock};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed as Unordered, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

/// A round costs about 50 µs of CPU time, most of it for waking up.
const PERIOD: Duration = Duration::from_millis(10);
/// The thread parks after this many rounds with nothing to follow, since waking it costs a launch time.
const IDLE_ROUNDS: u32 = 10;
/// A queue keeps up if it finishes at least this many operations in a round, and has fewer left.
const MANY_OPERATIONS: u64 = 256;

/// The queues by their addresses. One that has emptied stays until the next round.
static BUSY: LazyLock<Mutex<FxHashMap<usize, Busy>>> = LazyLock::new(Mutex::default);
static THREAD: OnceLock<Thread> = OnceLock::new();
static IS_PARKED: AtomicBool = AtomicBool::new(false);
static QUESTIONS: Pausable = Pausable::new();
/// The watchdog's count of looks. It orders operations and waits, so that a launch reads no clock.
pub static LOOKS: AtomicU64 = AtomicU64::new(0);

struct Busy {
    queue: Arc<Queue>,
    finished_before: u64,
}

/// Returns whether the thread could be started.
pub fn start() -> bool {
    sync::spawn("cuda-event-next", run).is_some_and(|thread| THREAD.set(thread).is_ok())
}

/// Returns once the thread has made its last driver call.
pub fn stop() {
    QUESTIONS.stop_for_good();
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
            thread::sleep(PERIOD);
            idle_rounds = if round() || has_events() { 0 } else { idle_rounds + 1 };
        }
    }
}

fn has_events() -> bool {
    busy_queues(|_| true).iter().any(|queue| queue.last_marked().is_some())
}

/// Returns whether any operation has finished since the last round.
fn round() -> bool {
    for queue in busy_queues(|_| true) {
        queue.advance(|event| {
            QUESTIONS.run(|| queue.context.has_finished(event)).unwrap_or(Ok(false))
        });
        if queue.is_closed() && queue.last_marked().is_none() {
            // Its last operations shared an event that can no longer be recorded.
            queue.fail(cuda_event::sys::CUresult::CUDA_ERROR_INVALID_HANDLE);
        }
    }
    let mut has_moved = false;
    lock(&BUSY).retain(|_, Busy { queue, finished_before }| {
        let (finished, left) = queue.read(|first, operations| (first, operations.len() as u64));
        let newly = finished.saturating_sub(std::mem::replace(finished_before, finished));
        // A round with little work says nothing, so the next burst goes on as the last one did.
        let is_behind = left >= MANY_OPERATIONS || left > 0 && newly == 0;
        if is_behind || newly >= MANY_OPERATIONS {
            queue.keeps_up.store(!is_behind, Unordered);
        }
        has_moved |= newly > 0;
        left > 0 || newly > 0
    });
    has_moved
}
