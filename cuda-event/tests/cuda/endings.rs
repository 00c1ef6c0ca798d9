//! Faults, exits, panics and forks with work in flight.

use crate::*;
use std::sync::{Arc, mpsc};
use std::time::Instant;

#[test]
fn a_fault_reaches_every_kind_of_waiter_and_drops_are_quiet() -> Outcome {
    isolated(&[], || {
        let gpu = gpu();
        let (event, kept, (sender, calls)) = (Event::new(&gpu.ctx)?, Arc::new(()), mpsc::channel());
        let profiler = Profiler::new();
        let track = profiler.track("a", &gpu.a)?;
        gpu.kernels.function(c"fault")?;
        let gate = gpu.a.hold(LONG)?;
        gpu.kernels.fault(&gpu.a)?;
        event.record(&gpu.a)?;
        gpu.b.wait_event(&event)?;
        drop(track.scope("lost")?);
        let markers: Vec<_> =
            (0..1000).map(|index| [&gpu.a, &gpu.b][index % 2].mark().unwrap()).collect();
        let mut futures: Vec<_> = markers.iter().map(IntoFuture::into_future).collect();
        for (marker, future) in markers.iter().zip(&mut futures) {
            let sender = sender.clone();
            marker.on_complete(move |result| sender.send(result).unwrap())?;
            assert!(poll_once(future).is_pending());
        }
        gpu.a.keep_alive(kept.clone())?;
        gate.open()?;

        let mut answers = vec![event.synchronize()];
        let reported = Instant::now();
        answers.extend(calls.iter().take(1000).chain(futures.into_iter().map(block_on)));
        println!(
            "measured: 2,000 waiters had the fault {:?} after the driver reported it",
            reported.elapsed()
        );
        answers.extend([
            event.is_complete().map(drop),
            markers[0].wait(),
            wait_any(&markers).map(drop),
        ]);
        answers.extend([gpu.a.mark().map(drop), profiler.collect()]);
        assert_eq!(profiler.drain()?.dropped(), 1);
        answers.extend([(); 2].map(|()| profiler.wait_for_stream_scopes(LONG)));
        for answer in answers {
            assert_fails(answer, ErrorKind::DeviceFault, "compute-sanitizer");
        }
        eventually(|| Arc::strong_count(&kept) == 1);
        let protected = gpu.a.protect(kept.clone(), |_| Ok::<(), Error>(())).map(drop);
        for answer in [protected, gpu.a.keep_alive(kept.clone())] {
            assert!(answer.is_err_and(|error| !error.to_string().contains("take_value")));
        }
        assert_eq!(Arc::strong_count(&kept), 1);
        Ok(())
    })
}

fn ends_with_work_in_flight(expected: i32, end: fn()) -> Outcome {
    if is_child() {
        let gpu = gpu();
        gpu.kernels.spin(&gpu.b, 20 * SHORT)?;
        gpu.b.set_wait_policy(WaitPolicy::Spin)?;
        gpu.b.mark()?.on_complete(drop)?;
        let (_gate, mut future) = (gpu.a.hold(100 * SHORT)?, gpu.a.mark()?.into_future());
        let _ = poll_once(&mut future);
        println!("in flight");
        end();
    }
    let (code, output) = finish(this_test().stderr(std::process::Stdio::null()));
    assert!(code == Some(expected) && output.contains("in flight"), "{code:?}: {output}");
    Ok(())
}

#[test]
fn exit_with_work_in_flight_is_clean() -> Outcome {
    ends_with_work_in_flight(7, || std::process::exit(7))
}

#[test]
fn a_panic_with_work_in_flight_is_clean() -> Outcome {
    ends_with_work_in_flight(101, || panic!("on purpose"))
}

#[test]
fn the_child_of_a_fork_gets_errors_and_leaves_the_parent_alone() -> Outcome {
    let gpu = gpu();
    let (stream, event, profiler) =
        (Stream::new(&gpu.ctx)?, Event::new(&gpu.ctx)?, Profiler::new());
    let ((gate, marker), track) = (held(&stream), profiler.track("b", &gpu.b)?);
    let (mut future, scope) = (marker.clone().into_future(), track.scope("open")?);
    assert!(poll_once(&mut future).is_pending());
    let (parents, ctx) = (marker.clone(), &gpu.ctx);
    assert!(holds_after_fork(move || {
        let answers = [
            Context::primary(0).map(drop),
            Event::new(ctx).map(drop),
            event.record(&stream),
            event.is_complete().map(drop),
            event.on_complete(drop),
            stream.mark().map(drop),
            stream.hold(LONG).map(drop),
            marker.wait(),
            block_on(future),
            gate.open(),
            scope.end().map(drop),
            profiler.collect(),
        ];
        answers
            .into_iter()
            .all(|answer| answer.is_err_and(|error| error.kind() == ErrorKind::Forked))
    }));
    Ok(block_on(parents)?)
}

#[test]
fn an_exit_handler_can_wait_but_no_callback_runs_during_it() -> Outcome {
    static LEFT: Mutex<Option<(Gate, Marker, WaitFuture<()>)>> = Mutex::new(None);
    extern "C" fn at_exit() {
        let (gate, marker, polled_earlier) = LEFT.lock().unwrap().take().unwrap();
        let mut made_now = marker.clone().into_future();
        assert!(poll_once(&mut made_now).is_pending());
        assert_fails(marker.on_complete(drop), ErrorKind::ContextDestroyed, "exiting");
        gate.open().and(block_on(made_now)).and(block_on(polled_earlier)).unwrap();
        std::thread::sleep(10 * SHORT);
        println!("awaited at exit");
    }
    if is_child() {
        let gpu = gpu();
        // SAFETY: the handler stays loaded. It runs after ours, since it is registered first.
        unsafe { libc::atexit(at_exit) };
        let (gate, marker) = held(&gpu.a);
        let mut future = marker.clone().into_future();
        assert!(poll_once(&mut future).is_pending());
        marker.on_complete(|_| println!("called back"))?;
        *LEFT.lock().unwrap() = Some((gate, marker, future));
        std::process::exit(7);
    }
    let (code, output) = finish(&mut this_test());
    assert!(code == Some(7) && output.contains("awaited at exit"), "{code:?}: {output}");
    assert!(!output.contains("called back"));
    Ok(())
}

#[test]
fn an_exit_wakes_a_pending_task_only_if_a_handler_goes_on_waiting() -> Outcome {
    exit_order::a_pending_task_is_left_alone_at_first(|task| block_on(task))
}

#[test]
fn a_thread_that_started_before_the_driver_stops_before_it_too() -> Outcome {
    exit_order::threads_stop_before_a_later_driver(|| Context::primary(0).unwrap())
}
