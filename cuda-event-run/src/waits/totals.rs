//! What `--verbose` prints at exit.

use rustix::time::{ClockId, clock_gettime};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Reading a thread's CPU time is a system call, so nothing is counted unless it is wanted.
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static WAITS: AtomicU64 = AtomicU64::new(0);
static WAITED_NANOS: AtomicU64 = AtomicU64::new(0);
static CPU_NANOS: AtomicU64 = AtomicU64::new(0);

pub fn start_counting() {
    IS_COUNTING.store(true, Relaxed);
}

pub fn summary() -> String {
    let waited = Duration::from_nanos(WAITED_NANOS.load(Relaxed)).as_secs_f64();
    let cpu = Duration::from_nanos(CPU_NANOS.load(Relaxed)).as_secs_f64();
    format!(
        "waits: {}, time waited: {waited:.3} s, CPU used in them: {cpu:.3} s",
        WAITS.load(Relaxed)
    )
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub struct Stopwatch {
    began: Instant,
    cpu_before: Option<Duration>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { began: Instant::now(), cpu_before: IS_COUNTING.load(Relaxed).then(thread_cpu) }
    }

    /// Adds the wait to the totals, and returns its length.
    pub fn stop(self) -> Duration {
        let cpu = self.cpu_before.map(|before| thread_cpu().saturating_sub(before));
        let waited = self.began.elapsed();
        if let Some(cpu) = cpu {
            WAITS.fetch_add(1, Relaxed);
            WAITED_NANOS.fetch_add(waited.as_nanos() as u64, Relaxed);
            CPU_NANOS.fetch_add(cpu.as_nanos() as u64, Relaxed);
        }
        waited
    }
}
