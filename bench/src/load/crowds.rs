//! Many thousands of pending waits that belong to no stream, so that each must be polled.

use super::{await_lateness, one_step, plain_await};
use crate::gpu::{Gpu, Result};
use crate::libraries::{Lane, runtime};
use crate::measure::{micros, percentile, verdict, watch_our_threads};
use crate::observer::Observer;
use crate::server::serve;
use cuda_event::opencl::{self, Queue, UserEvent};
use cuda_event::{Event, EventFlags, Stream, StreamExt, WaitFuture};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

/// So many of the crowd, spread evenly through it, end before the rest.
const PROBES: usize = 16;
const WATCH: Duration = Duration::from_millis(300);
const LONGEST_HOLD: Duration = Duration::from_secs(15);

/// Work that stays pending until it is released.
struct Held<'a> {
    future: Box<dyn Fn() -> WaitFuture<()> + 'a>,
    release: Box<dyn FnOnce() + 'a>,
}

fn held_in_cuda(stream: &Stream) -> Held<'_> {
    let gate = stream.hold(LONGEST_HOLD).unwrap();
    let future = move || {
        let event = Event::with_flags(stream.context(), EventFlags::DISABLE_TIMING).unwrap();
        event.record(stream).unwrap();
        event.into_future()
    };
    Held { future: Box::new(future), release: Box::new(move || gate.open().unwrap()) }
}

fn held_in_opencl(context: &opencl::Context) -> Held<'static> {
    let (queue, gate) = (Queue::new(context).unwrap(), UserEvent::new(context).unwrap());
    let after = [gate.event()];
    Held {
        future: Box::new(move || queue.marker(&after).unwrap().into_future()),
        release: Box::new(move || gate.complete().unwrap()),
    }
}

#[derive(Default)]
struct WokenAt(OnceLock<Instant>);

impl Wake for WokenAt {
    fn wake(self: Arc<Self>) {
        self.0.get_or_init(Instant::now);
    }
}

fn pending(held: &Held<'_>, waker: &Waker) -> WaitFuture<()> {
    let mut future = (held.future)();
    let poll = Pin::new(&mut future).poll(&mut Context::from_waker(waker));
    assert!(poll.is_pending(), "held work ended");
    future
}

pub fn run(gpu: &'static Gpu) -> Result {
    // Made together, so that no held stream shares one of the card's 8 queues with a running one.
    let lanes = [(); 4].map(|()| Lane::new(gpu, 0));
    let [stream, crowded, probed] =
        [(); 3].map(|()| Arc::new(Stream::non_blocking(&gpu.ctx).unwrap()));
    let (runtime, opencl) = (runtime(gpu, 4)?, opencl::Context::first_available()?);
    let observer = Arc::new(Observer::start(gpu)?);
    let lateness = || await_lateness(&runtime, &observer, &stream, one_step, plain_await);
    let rate = || serve(gpu, &runtime, &lanes, 100)[0];
    rate();
    let in_cuda = || [held_in_cuda(&crowded), held_in_cuda(&probed)];
    let in_opencl = || [held_in_opencl(&opencl), held_in_opencl(&opencl)];
    let crowds: [(&str, usize, f64, &dyn Fn() -> _); 3] = [
        ("Event futures", 10_000, 5.0, &in_cuda),
        ("Event futures", 100_000, 5.0, &in_cuda),
        ("OpenCL waits", 10_000, 15.0, &in_opencl),
    ];
    for (what, size, most_micros_each, hold) in crowds {
        let (late_alone, rate_alone) = (lateness(), rate());
        let [most, early] = hold();
        let (mut crowd, mut probes) = (Vec::new(), Vec::new());
        for _ in 0..PROBES {
            let woken = Arc::<WokenAt>::default();
            probes.push((pending(&early, &woken.clone().into()), woken));
            crowd.extend((1..size / PROBES).map(|_| pending(&most, Waker::noop())));
        }
        let cpu = 100.0 * watch_our_threads(WATCH).1.div_duration_f64(WATCH);
        let (late, rate) = (lateness(), rate());

        assert!(probes.iter().all(|(_, woken)| woken.0.get().is_none()), "a wait ended early");
        let released = Instant::now();
        (early.release)();
        let seen = probes.iter().map(|(_, woken)| micros(*woken.0.wait() - released));
        let seen_each = seen.fold(0.0, f64::max) / size as f64;

        fastrand::Rng::with_seed(1).shuffle(&mut crowd);
        let time_drop = |future| {
            let began = Instant::now();
            drop(future);
            micros(began.elapsed())
        };
        let drops = percentile(&crowd.drain(..2000).map(time_drop).collect::<Vec<_>>(), 99);
        (most.release)();
        drop(crowd);

        let beside = |target: &str| format!("beside {size} {what}, {target}");
        verdict(
            late <= 2.0 * late_alone,
            beside("an await: at most twice as late"),
            format!("{late:.1} µs"),
            format!("alone {late_alone:.1}"),
        );
        verdict(
            rate >= 0.95 * rate_alone,
            beside("the server: 0.95 of its rate"),
            format!("{rate:.0}/s"),
            format!("alone {rate_alone:.0}"),
        );
        verdict(cpu <= 30.0, beside("polling: at most 30% of a core"), format!("{cpu:.1}%"), "");
        verdict(
            seen_each <= most_micros_each,
            beside(&format!("an end: seen within {most_micros_each} µs for each")),
            format!("{seen_each:.2} µs"),
            "",
        );
        verdict(
            drops < 50.0,
            beside("dropping one: p99 under 50 µs"),
            format!("{drops:.1} µs"),
            "",
        );
    }
    Ok(())
}
