//! Pauses on the host, and other threads' work.

use super::{KERNEL, quick};
use crate::*;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

#[test]
fn pauses_on_the_host_leave_the_method_and_the_batch_as_they_were() -> Outcome {
    let (gpu, mut calls) = (gpu(), 0);
    let spin = || gpu.kernels.spin(&gpu.a, KERNEL / 10);
    let benchmark = Benchmark::new().time_limit(Duration::ZERO).check_other_streams(false);
    let paused = benchmark.batch(8).run(&gpu.a, || {
        calls += 1;
        // Two calls warm up. Then the first warm batch pauses, and the first three cold ones.
        if [3, 19, 27, 35].contains(&calls) {
            std::thread::sleep(Duration::from_millis(130));
        }
        spin()
    })?;
    assert!(calls >= 50);
    assert_eq!((paused.method(), paused.batch()), (Method::Held, 8));
    Ok(())
}

#[test]
fn a_pause_that_outlasts_the_time_limit_still_leaves_eight_samples() -> Outcome {
    let (gpu, limit) = (gpu(), Duration::from_secs(1));
    // The first pause leaves the warm-up only its two calls, so the second is in the first sample.
    let mut pauses = [limit / 50, Duration::ZERO, limit].into_iter();
    let benchmark = Benchmark::new().time_limit(limit).check_other_streams(false).cold_l2(false);
    let paused = benchmark.batch(1).run(&gpu.a, || {
        pauses.next().into_iter().for_each(std::thread::sleep);
        gpu.kernels.spin(&gpu.a, KERNEL)
    })?;
    assert_eq!(paused.samples(), 8);
    Ok(())
}

#[test]
fn a_context_that_another_thread_keeps_busy_is_refused() -> Outcome {
    let (gpu, is_done) = (gpu(), AtomicBool::new(false));
    let (queued, has_queued) = mpsc::channel();
    let busy = || {
        let (began, mut earlier) = (std::time::Instant::now(), gpu.b.mark()?);
        while !is_done.load(Ordering::Relaxed) && began.elapsed() < LONG {
            gpu.kernels.spin(&gpu.b, 16 * SHORT)?;
            std::mem::replace(&mut earlier, gpu.b.mark()?).wait()?;
            queued.send(()).unwrap();
        }
        earlier.wait()
    };
    // Loading the kernels, or freeing a flush's buffer, could wait for the other thread's end.
    let measure = || quick().cold_l2(false).run(&gpu.a, || gpu.kernels.spin(&gpu.a, KERNEL));
    measure()?;
    std::thread::scope(|scope| {
        let other = scope.spawn(busy);
        // The benchmark looks at the other streams as it starts, so the thread must be under way.
        has_queued.recv_timeout(LONG)?;
        let outcome = measure();
        is_done.store(true, Ordering::Relaxed);
        assert_fails(outcome, ErrorKind::Unreliable, "another process or thread");
        Ok(other.join().unwrap()?)
    })
}
