//! Awaiting.

use crate::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Wake, Waker};

#[derive(Default)]
struct CountingWaker {
    wakes: AtomicUsize,
    panics: bool,
}

impl Wake for CountingWaker {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
        assert!(!self.panics, "a waker panics on purpose");
    }
}

#[test]
fn any_executor_works() -> Outcome {
    let gpu = gpu();
    let (word, runtime) = (Word::new(&gpu.ctx)?, ::tokio::runtime::Runtime::new()?);
    let executors: [&dyn Fn(Marker) -> Result<(), Error>; 3] = [
        &|marker| runtime.block_on(runtime.spawn(async { marker.await })).unwrap(),
        &|marker| smol::block_on(smol::spawn(async { marker.await })),
        &block_on,
    ];
    for (value, run) in (1..).zip(executors) {
        gpu.kernels.store(&gpu.a, SHORT, &word, value)?;
        run(gpu.a.mark()?)?;
        assert_eq!(word.get(), value);
    }
    Ok(())
}

#[test]
fn dropping_a_future_frees_its_waker_and_strands_no_later_one() -> Outcome {
    let gpu = gpu();
    let ((gate, first), counter) = (held(&gpu.a), Arc::<CountingWaker>::default());
    let (mut cancelled, mut later) =
        (Wait::new().timeout(LONG).one_async(first), gpu.a.mark()?.into_future());
    assert!(poll_with(&mut cancelled, &counter.clone().into()).is_pending());
    assert!(poll_once(&mut later).is_pending());
    drop(cancelled);
    assert_eq!(Arc::strong_count(&counter), 1);
    gate.open()?;
    block_on(later)?;
    assert_eq!(counter.wakes.load(SeqCst), 0);
    Ok(())
}

#[test]
fn an_earlier_marker_is_not_kept_waiting_by_a_later_one_awaited_first() -> Outcome {
    let gpu = gpu();
    let ((first_gate, first), (_gate, second)) = (held(&gpu.a), held(&gpu.a));
    let (mut second, mut first) =
        (second.into_future(), Wait::new().timeout(LONG).one_async(first));
    assert!(poll_once(&mut second).is_pending() && poll_once(&mut first).is_pending());
    first_gate.open()?;
    block_on(first)?;
    assert!(poll_once(&mut second).is_pending());
    Ok(())
}

#[test]
fn a_waker_that_panics_harms_no_other_task() -> Outcome {
    let gpu = gpu();
    let (gate, marker) = held(&gpu.a);
    let bad = Arc::new(CountingWaker { panics: true, ..Default::default() });
    let mut future = marker.into_future();
    assert!(poll_with(&mut future, &Waker::from(bad.clone())).is_pending());
    gate.open()?;
    eventually(|| bad.wakes.load(SeqCst) > 0);
    gpu.kernels.spin(&gpu.a, SHORT)?;
    Ok(block_on(gpu.a.mark()?)?)
}

#[test]
fn an_awaited_event_may_be_dropped() -> Outcome {
    let gpu = gpu();
    let (event, gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    let mut future = event.into_future();
    assert!(poll_once(&mut future).is_pending());
    gate.open()?;
    Ok(block_on(future)?)
}

#[test]
fn giving_an_event_away_ends_its_futures() -> Outcome {
    let gpu = gpu();
    let (event, _gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    let mut future = (&event).into_future();
    assert!(poll_once(&mut future).is_pending());
    // SAFETY: the handle was given to us.
    unsafe { cuda!(cuEventDestroy(event.into_raw())) }?;
    assert_fails(block_on(future), ErrorKind::InvalidArgument, "into_raw");
    Ok(())
}

#[test]
fn async_timeouts_of_any_length_are_valid() -> Outcome {
    let gpu = gpu();
    let ((gate, marker), began) = (held(&gpu.a), Instant::now());
    let within = |timeout| block_on(Wait::new().timeout(timeout).one_async(&marker));
    assert!(timed_out(within(Duration::ZERO)) && timed_out(within(SHORT)));
    assert!(began.elapsed() >= SHORT);
    gate.open()?;
    within(Duration::MAX)?;
    within(Duration::ZERO)?;
    Ok(())
}

fn our_threads_switches() -> Vec<String> {
    status_of_our_threads("ctxt_switches")
}

/// The lines of each of our threads' status that contain `field`.
fn status_of_our_threads(field: &str) -> Vec<String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let statuses =
        tasks.filter_map(|task| std::fs::read_to_string(task.path().join("status")).ok());
    let ours = statuses.filter(|status| status.starts_with("Name:\tcuda-event-"));
    ours.map(|status| status.lines().filter(|line| line.contains(field)).collect()).collect()
}

#[test]
fn our_threads_do_not_inherit_a_pinned_threads_core() -> Outcome {
    isolated(&[], || {
        let (gpu, status) = (gpu(), std::fs::read_to_string("/proc/self/status")?);
        let all_cores = status.lines().find(|line| line.contains("Cpus_allowed_list")).unwrap();
        // SAFETY: zero is an empty set, and the call is given its size.
        unsafe {
            let mut one = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
        }
        let (_gate, marker) = held(&gpu.a);
        marker.on_complete(drop)?;
        assert!(timed_out(block_on(Wait::new().timeout(20 * SHORT).one_async(marker))));
        eventually(|| {
            let cores = status_of_our_threads("Cpus_allowed_list");
            cores.len() >= 3 && cores.iter().all(|cores| cores == all_cores)
        });
        Ok(())
    })
}

#[test]
fn threads_start_on_first_use_and_park_when_nobody_waits() -> Outcome {
    isolated(&[], || {
        let gpu = gpu();
        assert!(our_threads_switches().is_empty());
        gpu.kernels.spin(&gpu.a, 20 * SHORT)?;
        let marker = gpu.a.mark()?;
        marker.on_complete(drop)?;
        block_on(marker)?;
        eventually(|| {
            let before = our_threads_switches();
            std::thread::sleep(40 * SHORT);
            before.len() == 2 && before == our_threads_switches()
        });
        Ok(())
    })
}

#[test]
fn a_future_that_timed_out_never_says_done_when_asked_again() -> Outcome {
    let gpu = gpu();
    let (_gate, marker) = held(&gpu.a);
    let mut future = Wait::new().timeout(SHORT).one_async(marker);
    assert!(timed_out(block_on(&mut future)));
    assert_fails(block_on(&mut future), ErrorKind::InvalidArgument, "make a new one");
    Ok(())
}

#[test]
fn a_waker_that_blocks_keeps_no_gate_shut() -> Outcome {
    /// Meets the test once to say that it has begun, and once to be let go.
    struct Blocks(std::sync::Barrier);
    impl Wake for Blocks {
        fn wake(self: Arc<Self>) {
            self.0.wait();
            self.0.wait();
        }
    }
    let gpu = gpu();
    let (_gate, marker) = held(&gpu.b);
    let blocks = Arc::new(Blocks(std::sync::Barrier::new(2)));
    // With this policy, only the deadline wakes the task.
    let wait = Wait::new().policy(WaitPolicy::Sleep).timeout(SHORT);
    let mut future = wait.one_async(&marker);
    while poll_with(&mut future, &blocks.clone().into()).is_ready() {
        future = wait.one_async(&marker);
    }
    blocks.0.wait();
    let expiring = gpu.a.hold(SHORT)?;
    let was_freed = ran_on(&gpu.a, ErrorKind::GateExpired);
    blocks.0.wait();
    assert!(was_freed && expiring.has_expired());
    Ok(())
}
