//! Measures lateness: a spinning thread sees each kernel's last store, and waiters are timed from it.

use crate::gpu::{Gpu, Result};
use crate::measure::{Tally, cpu_time, micros, process_cpu};
use cuda_event::AsStream;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use support::Word;

const MOST_KERNELS: usize = 1 << 16;

struct Shared {
    word: Word,
    seen: Vec<OnceLock<Instant>>,
    stop: AtomicBool,
}

pub struct Observer {
    gpu: &'static Gpu,
    shared: Arc<Shared>,
    launched: AtomicU32,
    thread: Option<JoinHandle<()>>,
    clock: libc::clockid_t,
}

impl Observer {
    pub fn start(gpu: &'static Gpu) -> Result<Self> {
        let seen = vec![OnceLock::new(); MOST_KERNELS];
        let shared =
            Arc::new(Shared { word: Word::new(&gpu.ctx)?, seen, stop: AtomicBool::new(false) });
        let (theirs, mut last, mut clock) = (shared.clone(), 0, 0);
        let thread = std::thread::spawn(move || {
            while !theirs.stop.load(Relaxed) {
                if theirs.word.get() > last {
                    last += 1;
                    theirs.seen[last as usize].get_or_init(Instant::now);
                }
            }
        });
        // SAFETY: the thread is running, and the pointer is to a local.
        unsafe { libc::pthread_getcpuclockid(thread.as_pthread_t(), &mut clock) };
        Ok(Self { gpu, shared, launched: AtomicU32::new(0), thread: Some(thread), clock })
    }

    /// Returns the kernel's number. Kernels must end in the order that they are launched.
    pub fn launch(&self, stream: impl AsStream, length: Duration) -> u32 {
        let number = self.launched.fetch_add(1, Relaxed) + 1;
        self.gpu.kernels.store(stream, length, &self.shared.word, number).unwrap();
        number
    }

    pub fn ended(&self, kernel: u32) -> Instant {
        *self.shared.seen[kernel as usize].wait()
    }

    /// Call it as soon as a wait returns.
    pub fn lateness(&self, kernel: u32) -> f64 {
        let now = Instant::now();
        assert!(self.shared.word.get() >= kernel, "a wait ended early");
        micros(now - self.ended(kernel))
    }

    /// Adds the waits that `block` makes, and the CPU that the process spends on them, to `tally`.
    pub fn tally(&self, tally: &mut Tally, block: impl FnOnce() -> Vec<f64>) {
        // The process's clock lags a running thread by up to a tick, until that thread's is read.
        let others = || {
            let observer = cpu_time(self.clock);
            (process_cpu() - observer).as_secs_f64()
        };
        tally.add(others, block);
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}
