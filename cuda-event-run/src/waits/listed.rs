//! The list of cheap waits that are under way, through which other threads reach them.
//!
//! A wait starts `Polling` our events. It then goes `InDriver`, and makes the program's own call,
//! which also covers any work that we did not see. Another thread may first make it `Hurried`, to
//! send it there at once, or `Covered`, after which it never uses the program's handle again.

use crate::driver::Handle;
use crate::queues::{Place, Queue};
use crate::sync::lock;
use cuda_event::internal::unpoisoned;
use cuda_event::sys::CUresult;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

/// The driver takes far less CPU time than this to begin a wait.
const SPIN: Duration = Duration::from_micros(50);
/// A waiter that sleeps in the driver never spins.
const MAX_CHECKS: u32 = 500;

static WAITS: Mutex<Vec<Arc<Wait>>> = Mutex::new(Vec::new());
/// The length of `WAITS`, so that a launch takes no lock while nobody waits.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// What the program's call is for.
pub enum Subject {
    Stream(Arc<Queue>),
    /// An event, and its record.
    Event(Handle, Place),
    Context(Handle),
    /// The call will add work to this stream, and would block in the driver meanwhile.
    Turn(Arc<Queue>),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Polling,
    Hurried,
    Covered,
    InDriver,
    Returned,
}

pub struct Wait {
    pub subject: Subject,
    stage: Mutex<Stage>,
    stage_changed: Condvar,
    /// A progress event that follows all that the driver's own wait would have waited for.
    cover: OnceLock<Place>,
    thread: libc::pthread_t,
    has_spun: AtomicBool,
}

/// Why a cheap wait ends without having seen its own events finish.
pub enum Exit {
    ToDriver,
    Answer(CUresult),
}

#[inline]
pub fn any_is_listed() -> bool {
    COUNT.load(SeqCst) > 0
}

pub fn all() -> Vec<Arc<Wait>> {
    lock(&WAITS).clone()
}

impl Wait {
    pub fn is_polling(&self) -> bool {
        matches!(*lock(&self.stage), Stage::Polling | Stage::Hurried)
    }

    /// This does nothing if the wait has gone on to the driver, or has a cover already.
    pub fn cover_with(&self, place: Place) {
        let mut stage = lock(&self.stage);
        if matches!(*stage, Stage::Polling | Stage::Hurried) && self.cover.set(place).is_ok() {
            *stage = Stage::Covered;
            self.stage_changed.notify_all();
        }
    }

    /// Returns once the driver has fixed what the wait is for, as far as anybody can tell.
    ///
    /// The sign of that is that the waiter has spun for a while. If we misjudge, the wait only
    /// covers more work, as it would have if its thread had been slower to call.
    pub fn hurry(&self) {
        let mut stage = lock(&self.stage);
        if *stage == Stage::Polling {
            *stage = Stage::Hurried;
        }
        let hurried = self.stage_changed.wait_while(stage, |stage| *stage == Stage::Hurried);
        let mut stage = unpoisoned(hurried);
        if *stage != Stage::InDriver || self.has_spun.load(SeqCst) {
            return;
        }
        let cpu_before = self.waiters_cpu_time();
        for _ in 0..MAX_CHECKS {
            let waited = self.stage_changed.wait_timeout(stage, SPIN);
            stage = unpoisoned(waited).0;
            if *stage != Stage::InDriver || self.waiters_cpu_time() >= cpu_before + SPIN {
                break;
            }
        }
        self.has_spun.store(true, SeqCst);
    }

    /// Call this with the stage locked, and not `Returned`, so that the thread is alive.
    fn waiters_cpu_time(&self) -> Duration {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: the thread is alive, and the pointers are to locals.
        unsafe {
            libc::pthread_getcpuclockid(self.thread, &mut clock);
            libc::clock_gettime(clock, &mut time);
        }
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// Returns once the wait can no longer use the program's handle.
    pub fn outlast(&self) {
        self.await_any_of(&[Stage::Covered, Stage::Returned]);
    }

    /// Returns once the wait can no longer use our events either.
    pub fn await_return(&self) {
        self.await_any_of(&[Stage::Returned]);
    }

    fn await_any_of(&self, stages: &[Stage]) {
        let ended = self.stage_changed.wait_while(lock(&self.stage), |it| !stages.contains(it));
        drop(unpoisoned(ended));
    }
}

/// The waiting thread's side of a wait. It is dropped once the program's call has its answer.
pub struct Listed(Arc<Wait>);

impl Listed {
    pub fn new(subject: Subject) -> Self {
        let (stage_changed, cover, has_spun) = Default::default();
        // SAFETY: this call has no conditions.
        let (stage, thread) = (Mutex::new(Stage::Polling), unsafe { libc::pthread_self() });
        let wait = Arc::new(Wait { subject, stage, stage_changed, cover, thread, has_spun });
        lock(&WAITS).push(wait.clone());
        COUNT.fetch_add(1, SeqCst);
        Self(wait)
    }

    /// Polls once. True means that `has_finished` has said so, and the driver's call comes next.
    pub fn poll(&self, has_finished: impl FnOnce() -> Result<bool, Exit>) -> Result<bool, Exit> {
        let stage = *lock(&self.0.stage);
        if let Some(cover) = self.0.cover.get() {
            return match cover.has_finished() {
                Ok(false) => Ok(false),
                Ok(true) => Err(Exit::Answer(CUresult::CUDA_SUCCESS)),
                Err(code) => Err(Exit::Answer(code)),
            };
        }
        let outcome = if stage == Stage::Hurried { Err(Exit::ToDriver) } else { has_finished() };
        if matches!(outcome, Ok(false)) || !self.enter_driver() { Ok(false) } else { outcome }
    }

    /// Returns false if the wait has just been covered.
    fn enter_driver(&self) -> bool {
        let mut stage = lock(&self.0.stage);
        let before = *stage;
        if before != Stage::Covered {
            *stage = Stage::InDriver;
        }
        if before == Stage::Hurried {
            self.0.stage_changed.notify_all();
        }
        before != Stage::Covered
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&WAITS).retain(|wait| !Arc::ptr_eq(wait, &self.0));
        COUNT.fetch_sub(1, SeqCst);
        // Waking is a system call, and only a thread that has a copy can be asleep.
        if Arc::strong_count(&self.0) > 1 {
            *lock(&self.0.stage) = Stage::Returned;
            self.0.stage_changed.notify_all();
        }
    }
}
