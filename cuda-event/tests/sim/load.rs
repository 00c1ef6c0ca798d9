//! Waiting beside many other waits, blocked threads and floods.

use crate::*;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};
use support::{Kernels, cuda};

/// Checks that the driver is asked at most once in `period`, over a short while.
#[track_caller]
fn assert_queries_at_most_every(sim: &Sim, period: Duration) {
    let began = Instant::now();
    let queries = sim.counted("cuEventQuery", || std::thread::sleep(20 * SHORT));
    assert!(period * queries as u32 <= began.elapsed() + SHORT, "{queries} queries");
}

#[test]
fn many_events_are_polled_at_a_bounded_rate_and_all_are_seen() -> Outcome {
    let sim = sim();
    let ctx = Context::primary(0)?;
    let (stream, other) = (Stream::non_blocking(&ctx)?, Stream::non_blocking(&ctx)?);
    let gate = stream.hold(LONG)?;
    let mut futures = Vec::new();
    for _ in 0..10_000 {
        let event = Event::new(&ctx)?;
        event.record(&stream)?;
        futures.push(event.into_future());
        assert!(poll_once(futures.last_mut().unwrap()).is_pending());
    }
    assert_queries_at_most_every(&sim, Duration::from_micros(2));
    Kernels::load(&ctx)?.spin(&other, SHORT)?;
    block_on(other.mark()?)?;

    let events = sim.count("events");
    futures.truncate(5000);
    assert_eq!(sim.count("events"), events - 5000);
    gate.open()?;
    Ok(futures.into_iter().try_for_each(block_on)?)
}

#[test]
fn a_destroy_that_blocks_delays_no_await() -> Outcome {
    let sim = sim();
    let ctx = Context::primary(0)?;
    let [stuck, early, awaited] = [(); 3].map(|()| Stream::non_blocking(&ctx).unwrap());
    let gates = [&stuck, &early, &awaited].map(|stream| stream.hold(LONG).unwrap());
    let (event, (sender, calls), mut memory) = (Event::new(&ctx)?, mpsc::channel(), 0);
    event.record(&early)?;
    event.on_complete(move |result| sender.send(result).unwrap())?;
    drop(event);
    // More markers than the pool keeps, so that some are destroyed too.
    (0..600).try_for_each(|_| early.keep_alive(()))?;
    let mut future = Wait::new().timeout(LONG / 2).one_async(awaited.mark()?);
    assert!(poll_once(&mut future).is_pending());

    // SAFETY: the pointer is to a local.
    support::inside(&ctx, || unsafe { cuda!(cuMemAlloc(&mut memory, 8)) })?;
    let blocked = sim.count("blocked destroys");
    std::thread::scope(|scope| -> Outcome {
        // SAFETY: the memory is freed once.
        scope.spawn(|| support::inside(&ctx, || unsafe { cuda!(cuMemFree(memory)) }).unwrap());
        eventually(|| sim.count("threads freeing") == 1);
        gates[1].open()?;
        eventually(|| sim.count("blocked destroys") > blocked);
        gates[2].open()?;
        let began = Instant::now();
        block_on(&mut future)?;
        assert!(began.elapsed() < LONG / 4);
        assert_eq!(sim.count("threads freeing"), 1);
        Ok(gates[0].open()?)
    })?;
    Ok(calls.recv_timeout(LONG)??)
}

#[test]
fn a_callback_holds_nothing_of_its_context_when_it_runs() -> Outcome {
    let sim = sim();
    let (event, (sender, calls), (resume, paused)) =
        (Event::new(&Context::primary(0)?)?, mpsc::channel(), mpsc::channel::<()>());
    // The first callback keeps the second waiting until the event has been dropped here.
    Stream::new(event.context())?.mark()?.on_complete(move |_| _ = paused.recv())?;
    let count = sim.count;
    // SAFETY: it is a C string.
    let retains = move || unsafe { count(c"retains".as_ptr()) };
    let gate = event.context().default_stream().hold(LONG)?;
    event.record(event.context().default_stream())?;
    event.on_complete(move |_| sender.send(retains()).unwrap())?;
    drop((event, gate, resume));
    assert_eq!(calls.recv_timeout(LONG)?, 0);
    Ok(())
}

#[test]
fn an_await_is_not_held_up_by_the_kept_values_ahead_of_it() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let gate = stream.hold(LONG)?;
    stream.keep_alive(())?;
    let mut future =
        Wait::new().policy(WaitPolicy::Spin).any_async([stream.mark()?, stream.mark()?]);
    assert!(poll_once(&mut future).is_pending());
    // At the kept value's pace, which falls to a poll a millisecond, this would take over `LONG`.
    let enough = sim.count("cuEventQuery") + 2 * LONG.as_millis() as u64;
    eventually(|| sim.count("cuEventQuery") > enough);
    gate.open()?;
    assert_eq!(block_on(future)?, 0);
    Ok(())
}

#[test]
fn a_flood_of_kept_values_slows_its_callers_instead_of_piling_up() -> Outcome {
    /// Slower to drop than to add.
    struct Kept(Arc<AtomicUsize>);
    impl Drop for Kept {
        fn drop(&mut self) {
            std::thread::sleep(Duration::from_micros(20));
            self.0.fetch_sub(1, SeqCst);
        }
    }
    let _sim = sim();
    let (stream, alive) = (Stream::new(&Context::primary(0)?)?, Arc::new(AtomicUsize::new(0)));
    let mut most = 0;
    for _ in 0..20_000 {
        most = most.max(alive.fetch_add(1, SeqCst));
        stream.keep_alive(Kept(alive.clone()))?;
    }
    eventually(|| alive.load(SeqCst) == 0);
    assert!(most < 10_000, "{most} were alive at once");
    Ok(())
}

#[test]
fn many_threads_that_wait_share_their_polls() -> Outcome {
    const THREADS: usize = 64;
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (gate, ready, opened) =
        (stream.hold(LONG)?, Barrier::new(THREADS + 1), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let marker = stream.mark().unwrap();
                assert!(timed_out(marker.wait_timeout(SHORT)));
                ready.wait();
                marker.wait_timeout(LONG).unwrap();
                assert!(opened.load(SeqCst));
            });
        }
        ready.wait();
        // Alone, each thread would ask at least once a millisecond.
        eventually(|| {
            let began = Instant::now();
            let queries = sim.counted("cuEventQuery", || std::thread::sleep(10 * SHORT));
            u128::from(queries) < 16 * began.elapsed().as_millis()
        });
        opened.store(true, SeqCst);
        Ok(gate.open()?)
    })
}

#[test]
fn threads_that_wait_do_not_depend_on_another_futures_waker() -> Outcome {
    struct Stuck(Barrier);
    impl Wake for Stuck {
        fn wake(self: Arc<Self>) {
            // Once to say that it has begun, and once to be let go.
            self.0.wait();
            self.0.wait();
        }
    }
    let _sim = sim();
    let ctx = Context::primary(0)?;
    let (first, second) = (Stream::non_blocking(&ctx)?, Stream::non_blocking(&ctx)?);
    let (gate, stuck) = (first.hold(LONG)?, Arc::new(Stuck(Barrier::new(2))));
    let (mut future, waker) = (first.mark()?.into_future(), Waker::from(stuck.clone()));
    assert!(Pin::new(&mut future).poll(&mut std::task::Context::from_waker(&waker)).is_pending());
    gate.open()?;
    stuck.0.wait();

    let (gate, marker, ended) = (second.hold(LONG)?, second.mark()?, AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for wait in [[Wait::new(); 16], [announced(); 16]].concat() {
            let (marker, ended) = (&marker, &ended);
            scope.spawn(move || {
                wait.timeout(2 * LONG).one(marker).map(|()| ended.fetch_add(1, SeqCst))
            });
        }
        until_waiting(16);
        gate.open().unwrap();
        eventually(|| ended.load(SeqCst) == 32);
    });
    stuck.0.wait();
    Ok(())
}
