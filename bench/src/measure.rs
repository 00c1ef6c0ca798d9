//! Interleaved timing, statistics and the lines that are printed.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

/// Prints a target's line.
pub fn verdict(met: bool, target: impl Display, figure: impl Display, baseline: impl Display) {
    println!("{:4} | {target} | {figure} | {baseline}", if met { "ok" } else { "MISS" });
}

/// Prints a figure that has no target.
pub fn note(what: impl Display, figure: impl Display) {
    println!("note | {what} | {figure}");
}

pub fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
}

pub fn median(values: &[f64]) -> f64 {
    percentile(values, 50)
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// Returns the nanoseconds that each of `count` calls took.
pub fn each<T>(count: u32, mut call: impl FnMut() -> T) -> f64 {
    let began = Instant::now();
    (0..count).for_each(|_| drop(std::hint::black_box(call())));
    began.elapsed().as_secs_f64() * 1e9 / f64::from(count)
}

/// Runs each contender in turn, starting with a different one each round, and returns the medians.
pub fn interleaved<const N: usize>(
    rounds: usize,
    mut between: impl FnMut(),
    contenders: [&dyn Fn() -> f64; N],
) -> [f64; N] {
    let mut results = [const { Vec::new() }; N];
    for round in 0..rounds {
        for index in (0..N).map(|index| (index + round) % N) {
            between();
            results[index].push(contenders[index]());
        }
    }
    results.map(|values| median(&values))
}

/// The target for anything that wraps a raw call.
pub fn near_raw(what: &str, ours: f64, raw: f64, peers: impl Display) {
    let met = ours <= (raw * 1.05).max(raw + 5.0);
    verdict(
        met,
        format!("{what}: within 5% or 5 ns of raw"),
        format!("{ours:.1} ns"),
        format!("raw {raw:.1}; {peers}"),
    );
}

/// The target for a call that also keeps graph captures safe.
pub fn guarded(what: &str, ours: f64, raw: f64, peers: impl Display) {
    let target = format!("{what}: within 25 ns of raw");
    verdict(ours <= raw + 25.0, target, format!("{ours:.1} ns"), format!("raw {raw:.1}; {peers}"));
}

/// Delays in µs, and the CPU that was spent while they were taken.
#[derive(Default)]
pub struct Tally {
    delays: Vec<f64>,
    cpu: f64,
    wall: f64,
}

impl Tally {
    /// Adds the delays that `block` returns. `cpu` reads a clock in seconds.
    pub fn add(&mut self, cpu: impl Fn() -> f64, block: impl FnOnce() -> Vec<f64>) {
        let (began, before) = (Instant::now(), cpu());
        self.delays.extend(block());
        self.cpu += cpu() - before;
        self.wall += began.elapsed().as_secs_f64();
    }

    pub fn median(&self) -> f64 {
        median(&self.delays)
    }

    pub fn mean(&self) -> f64 {
        self.delays.iter().sum::<f64>() / self.delays.len() as f64
    }

    pub fn p99(&self) -> f64 {
        percentile(&self.delays, 99)
    }

    pub fn cpu_percent(&self) -> f64 {
        100.0 * self.cpu / self.wall
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} µs (p99 {:.0}), {:.1}% CPU", self.median(), self.p99(), self.cpu_percent())
    }
}

pub fn cpu_time(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn process_cpu() -> Duration {
    cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Returns the wake-ups and the CPU of this crate's threads so far.
fn our_threads() -> (u64, Duration) {
    let mut totals = (0, Duration::ZERO);
    for task in std::fs::read_dir("/proc/self/task").unwrap().flatten() {
        let status = std::fs::read_to_string(task.path().join("status")).unwrap_or_default();
        if status.starts_with("Name:\tcuda-event-") {
            let switches = status.lines().filter_map(|line| line.split_once("ctxt_switches:"));
            totals.0 +=
                switches.map(|(_, count)| count.trim().parse::<u64>().unwrap()).sum::<u64>();
            // Linux's encoding of a thread's CPU clock.
            totals.1 +=
                cpu_time(!task.file_name().to_string_lossy().parse::<i32>().unwrap() << 3 | 6);
        }
    }
    totals
}

pub fn watch_our_threads(time: Duration) -> (u64, Duration) {
    let before = our_threads();
    std::thread::sleep(time);
    let after = our_threads();
    (after.0 - before.0, after.1 - before.1)
}
