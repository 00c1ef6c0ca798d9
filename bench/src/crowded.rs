//! Waiting on a host whose cores are busy with other processes.

use crate::gpu::{Gpu, Result};
use crate::idle::{looping, step};
use crate::libraries::runtime;
use crate::measure::{Tally, median, note, process_cpu, verdict};
use crate::ways::{WaitingStream, Way};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// The argument that makes this program a busy process, for the seconds that follow it.
pub const BUSY: &str = "--busy";
const WAYS: [Way; 3] = [Way::BlockingSync, Way::Wait, Way::Await];
const STEP_MICROS: u64 = 5000;

/// Counts for that long, and prints how far it got.
pub fn keep_busy(seconds: f64) {
    let end = Instant::now() + Duration::from_secs_f64(seconds);
    let round = || (0..1000).map(std::hint::black_box).sum::<u64>();
    println!("{}", std::iter::from_fn(|| (Instant::now() < end).then(round)).count());
}

/// A busy process on the calling thread's cores. It ends by itself, or when this is dropped.
struct Busy(Child);

impl Busy {
    fn start(seconds: f64) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(Self(command.args([BUSY, &seconds.to_string()]).stdout(Stdio::piped()).spawn()?))
    }

    fn count(mut self) -> Result<f64> {
        Ok(std::io::read_to_string(self.0.stdout.take().unwrap())?.trim().parse()?)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn run(gpu: &'static Gpu) -> Result {
    among_many(gpu)?;
    std::thread::spawn(move || beside_one(gpu)).join().unwrap()
}

fn among_many(gpu: &'static Gpu) -> Result {
    let runtime = runtime(gpu, 4)?;
    let cores = std::thread::available_parallelism()?.get();
    let _crowd = (0..2 * cores).map(|_| Busy::start(120.0)).collect::<Result<Vec<_>>>()?;
    let loops = WAYS.map(|way| looping(gpu, &runtime, WaitingStream::new(gpu, way).unwrap()));
    let mut tallies = WAYS.map(|_| Tally::default());
    for _ in 0..5 {
        for (start, tally) in loops.iter().zip(&mut tallies) {
            let steps = || runtime.block_on(start(vec![step(STEP_MICROS); 501])).unwrap();
            tally.add(|| process_cpu().as_secs_f64(), steps);
        }
    }
    let [blocking, wait, awaited] = &tallies;
    let describe = |tally: &Tally| format!("mean {:.0} µs; median {tally}", tally.mean());
    for (way, ours, times) in [(Way::Wait, wait, 1.5), (Way::Await, awaited, 2.0)] {
        verdict(
            ours.mean() <= times * blocking.mean() && ours.median() < blocking.median(),
            format!(
                "{}, two busy processes for each core: {times} times the mean idle time of \
                 BLOCKING_SYNC, and a lower median",
                way.name()
            ),
            describe(ours),
            format!("BLOCKING_SYNC {}", describe(blocking)),
        );
    }
    Ok(())
}

/// Pins the calling thread, whose runtime and busy process then inherit its one core.
fn beside_one(gpu: &'static Gpu) -> Result {
    const STEPS: usize = 200;
    let seconds = STEPS as f64 * STEP_MICROS as f64 / 1e6;
    // SAFETY: zero is an empty set, and the call is given its size.
    unsafe {
        let mut core: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut core);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&core), &core), 0);
    }
    let runtime = runtime(gpu, 1)?;
    let loops = WAYS.map(|way| looping(gpu, &runtime, WaitingStream::new(gpu, way).unwrap()));
    let mut shares = WAYS.map(|_| Vec::new());
    for _ in 0..3 {
        let alone = Busy::start(seconds)?.count()?;
        for (start, shares) in loops.iter().zip(&mut shares) {
            // The first run gives the wait time to notice its neighbour.
            let run_beside = || {
                let busy = Busy::start(seconds)?;
                runtime.block_on(start(vec![step(STEP_MICROS); STEPS]))?;
                busy.count()
            };
            shares.push(run_beside().and_then(|_| run_beside())? / alone);
        }
    }
    let [blocking, wait, awaited] = shares.map(|shares| median(&shares));
    let target = "a busy process on the core of a wait keeps 0.96 of its speed";
    verdict(wait >= 0.96, target, format!("{wait:.3}"), format!("BLOCKING_SYNC {blocking:.3}"));
    note("the same beside an await", format!("{awaited:.3}"));
    Ok(())
}
