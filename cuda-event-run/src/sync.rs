//! Locks and threads, as a guest in somebody else's process needs them.

use crate::cancellation::Uncancellable;
pub use cuda_event::internal::shielded;
use cuda_event::internal::unpoisoned;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Duration;

const CHECK_EVERY: Duration = Duration::from_micros(20);

/// Whether the wrappers do anything but call the driver. They do not before the driver has started,
/// once the process is exiting, or in the child of a fork, where our locks may be held for ever.
pub static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

/// Ignores poison, since a panic of ours must not spread to the program's other threads.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}

/// Returns the number that `top` and debuggers show for the calling thread.
pub fn this_thread() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs()
}

/// Starts a thread on which none of the program's signals can arrive.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Option<Thread> {
    // SAFETY: the pointers are to locals, for which zero is a valid value.
    unsafe {
        let mut all = std::mem::zeroed();
        let mut previous = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let spawned = thread::Builder::new().name(name.into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        spawned.ok().map(|handle| handle.thread().clone())
    }
}

/// A kind of short driver call of ours, which the program's own calls can pause.
///
/// Ours is left out rather than kept waiting, and several pauses can overlap. Each side counts
/// itself before it reads the other's count, so at least one of them sees the other.
#[derive(Default)]
pub struct Pausable {
    running: AtomicUsize,
    pauses: AtomicUsize,
}

/// Takes one from a count when it is dropped.
pub struct Counted<'a>(&'a AtomicUsize);

impl Pausable {
    pub const fn new() -> Self {
        Self { running: AtomicUsize::new(0), pauses: AtomicUsize::new(0) }
    }

    /// Returns `None` during a pause.
    pub fn run<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        let _running = Counted::new(&self.running);
        (!self.is_paused()).then(call)
    }

    pub fn is_paused(&self) -> bool {
        self.pauses.load(SeqCst) > 0
    }

    /// Returns once no call is running. The pause lasts until the result is dropped.
    pub fn pause(&self) -> Counted<'_> {
        self.pause_within(Duration::MAX)
    }

    /// After `limit` this returns even if a call is still running.
    pub fn pause_within(&self, limit: Duration) -> Counted<'_> {
        let (pause, mut waited) = (Counted::new(&self.pauses), Duration::ZERO);
        while self.running.load(SeqCst) > 0 && waited < limit {
            waited += CHECK_EVERY;
            let _uncancellable = Uncancellable::new();
            thread::sleep(CHECK_EVERY);
        }
        pause
    }

    pub fn stop_for_good(&self) {
        std::mem::forget(self.pause());
    }
}

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[test]
fn no_call_runs_during_a_pause() {
    let (calls, is_inside, is_over) = <(Pausable, AtomicBool, AtomicBool)>::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                calls.run(|| [true, false].map(|value| is_inside.store(value, SeqCst)));
            }
        });
        let overlaps = (0..200).filter(|_| {
            let _pause = calls.pause();
            (0..100).any(|_| is_inside.load(SeqCst))
        });
        let overlaps = overlaps.count();
        is_over.store(true, SeqCst);
        assert_eq!(overlaps, 0);
    });
    assert_eq!(calls.run(|| 1), Some(1));
}
