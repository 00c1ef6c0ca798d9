//! Naming what hangs.

use super::graphs::capturing_gpu;
use super::*;
use cuda_event::profiler_types::{Stall, StallCause, Subscription};
use std::sync::mpsc::{self, Receiver};

const LIMIT: Duration = Duration::from_millis(100);
/// A gate cannot be captured, so replays hang in a kernel that ends by itself.
const HANG: Duration = Duration::from_millis(1500);

fn watch(profiler: &Profiler, limit: Duration) -> (Subscription, Receiver<Stall>) {
    let (sender, stalls) = mpsc::channel();
    (profiler.on_stall(limit, move |stall| sender.send(stall.clone()).unwrap()).unwrap(), stalls)
}

fn running(profiler: &Profiler) -> Vec<String> {
    let running = profiler.running().unwrap();
    running.iter().map(|scope| scope.names().collect::<Vec<_>>().join("/")).collect()
}

/// Queues layers 1 to 3 in a step. Layer 2 runs `inside`.
fn step(track: &Track<&Stream>, inside: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    let _step = track.scope("step")?;
    drop(track.scope("layer 1")?);
    track.scope("layer 2").and_then(|_layer| inside())?;
    track.scope("layer 3").map(drop)
}

fn assert_layer_2_is_named(profiler: &Profiler, stalls: &Receiver<Stall>) {
    let [outer, inner] = [(); 2].map(|()| stalls.recv_timeout(LONG).unwrap());
    assert_eq!(running(profiler), ["step", "step/layer 2"]);
    for (stall, name) in [(&outer, "step"), (&inner, "layer 2")] {
        let scope = stall.scope().unwrap();
        assert!(matches!(stall.cause(), StallCause::LongScope) && scope.age() > LIMIT);
        assert_eq!((scope.name(), scope.track(), stall.track()), (name, "model", Some("model")));
        assert!(stall.waiting().eq(["layer 3"]) && stall.running().len() == 2, "{stall}");
        assert!(stall.finished().map(|(name, _)| name).eq(["layer 1"]), "{stall}");
    }
    let text = inner.to_string();
    let parts =
        ["stall in step > layer 2 on model, for ", "waiting: layer 3", "last finished: layer 1 ("];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    assert!(stalls.recv_timeout(2 * LIMIT).is_err(), "each is reported once");
}

#[test]
fn a_scope_that_hangs_is_named_once_and_drawn_unfinished() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, (_watch, stalls), mut gate) =
        (profiler.track("model", &gpu.a)?, watch(&profiler, LIMIT), None);
    let start = gpu.a.hold(LONG)?;
    step(&track, || gpu.a.hold(LONG).map(|held| gate = Some(held)))?;
    start.open()?;
    assert_layer_2_is_named(&profiler, &stalls);
    let profile = profiler.snapshot()?;
    assert!(profile.to_string().contains("running: step > layer 2 on model"), "{profile}");
    #[cfg(feature = "trace")]
    {
        let trace = trace_of(&profile);
        let unfinished = events(&trace).filter(|event| event["args"]["unfinished"] == true);
        let long = unfinished.filter(|event| event["dur"].as_f64() > Some(1e5));
        assert!(long.map(|event| &event["name"]).eq(["step", "layer 2"]));
    }
    drop(gate);
    assert_eq!((finished(&profiler).spans().len(), running(&profiler).len()), (4, 0));
    Ok(())
}

#[test]
fn a_hang_on_a_stream_is_named_while_another_thread_is_blocked_in_the_driver() -> Outcome {
    a_hang_is_named_beside_a_blocked_thread(false)
}

#[test]
fn a_hang_in_a_replay_is_named_while_another_thread_is_blocked_in_the_driver() -> Outcome {
    a_hang_is_named_beside_a_blocked_thread(true)
}

fn a_hang_is_named_beside_a_blocked_thread(in_graph: bool) -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let (track, (_watch, stalls)) = (profiler.track("model", &gpu.a)?, watch(&profiler, LIMIT));
    let queue_work = || step(&track, || gpu.kernels.spin(&gpu.a, HANG));
    let graph = in_graph.then(|| Graph::capture(&gpu.a, queue_work)).transpose()?;
    let (ctx, mut buffer) = (&gpu.ctx, 0);
    // SAFETY: the pointer is to a local.
    unsafe { cuda!(cuMemAlloc(&mut buffer, 1 << 24)) }?;
    // The scopes start only once the other thread is blocked.
    gpu.kernels.spin(&gpu.a, LIMIT / 4)?;
    graph.as_ref().map_or_else(queue_work, |graph| graph.launch(&gpu.a))?;
    let done = gpu.a.mark()?;
    std::thread::scope(|threads| {
        // SAFETY: no work uses the buffer. Freeing it waits for the device.
        threads.spawn(|| support::inside(ctx, || unsafe { cuda!(cuMemFree(buffer)) }).unwrap());
        assert_layer_2_is_named(&profiler, &stalls);
        assert_eq!(profiler.snapshot().unwrap().running().len(), 2);
        assert!(!done.is_complete().unwrap(), "the report came only after the hang");
    });
    Ok(())
}

#[test]
fn a_scope_that_the_host_never_ends_is_named_too() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, (_watch, stalls)) = (profiler.track(NASTY, &gpu.a)?, watch(&profiler, LIMIT));
    let _open = track.scope(NASTY)?;
    let stall = stalls.recv_timeout(LONG)?;
    assert_eq!(stall.scope().unwrap().name(), NASTY);
    assert!(!stall.to_string().contains(['\n', '\u{1b}', '\u{202e}']), "{stall}");
    Ok(())
}

#[test]
fn a_track_that_stops_between_scopes_is_reported_once() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let (track, (_watch, stalls)) = (profiler.track("model", &gpu.a)?, watch(&profiler, LIMIT));
    let queue_work = || {
        drop(track.scope("before")?);
        gpu.kernels.spin(&gpu.a, HANG)?;
        track.scope("after").map(drop)
    };
    let graph = Graph::capture(&gpu.a, queue_work)?;
    for queue in [&queue_work as &dyn Fn() -> _, &|| graph.launch(&gpu.a)] {
        queue()?;
        // On a busy host, "before" itself can stay open past the limit.
        let stall = stalls.iter().find(|stall| stall.scope().is_none()).unwrap();
        assert!(matches!(stall.cause(), StallCause::NoProgress(time) if *time > LIMIT), "{stall}");
        assert!(
            stall.waiting().eq(["after"]) && stall.finished().last().unwrap().0 == "before",
            "{stall}"
        );
        gpu.a.mark()?.wait()?;
        assert!(stalls.recv_timeout(2 * LIMIT).is_err());
    }
    Ok(())
}

#[test]
fn a_long_queue_that_keeps_moving_is_no_stall() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("model", &gpu.a)?;
    let graph = Graph::capture(&gpu.a, || step(&track, || gpu.kernels.spin(&gpu.a, 4 * SHORT)))?;
    let (_watch, stalls) = watch(&profiler, 5 * LIMIT);
    (0..50).try_for_each(|_| graph.launch(&gpu.a))?;
    track.scope("behind the replays")?.end()?.wait()?;
    assert!(stalls.recv_timeout(7 * LIMIT).is_err());
    assert_fails(
        profiler.on_stall(Duration::ZERO, |_| ()),
        ErrorKind::InvalidArgument,
        "above zero",
    );
    Ok(())
}

fn a_fault_is_reported_with_its_scope(in_graph: bool) -> Outcome {
    isolated(&[], || {
        let (gpu, profiler) = (capturing_gpu(), Profiler::new());
        let (track, (_watch, stalls)) =
            (profiler.track("model", &gpu.a)?, watch(&profiler, Duration::MAX));
        gpu.kernels.function(c"fault")?;
        let queue_work =
            || step(&track, || gpu.kernels.spin(&gpu.a, HANG / 3).and(gpu.kernels.fault(&gpu.a)));
        let graph = in_graph.then(|| Graph::capture(&gpu.a, queue_work)).transpose()?;
        graph.as_ref().map_or_else(queue_work, |graph| graph.launch(&gpu.a))?;
        let stall = stalls.recv_timeout(LONG)?;
        assert!(
            matches!(stall.cause(), StallCause::Fault(error) if error.kind() == ErrorKind::DeviceFault)
        );
        assert!(
            stall.to_string().starts_with("device fault in step > layer 2 on model"),
            "{stall}"
        );
        assert!(
            stall.waiting().eq(["layer 3"]) && stalls.recv_timeout(3 * LIMIT).is_err(),
            "{stall}"
        );
        assert_fails(profiler.collect(), ErrorKind::DeviceFault, "faulted");
        let profile = profiler.snapshot()?;
        assert!(
            profile.spans().len() == 1 && profile.dropped() >= 2 && profile.running().is_empty()
        );
        Ok(())
    })
}

#[test]
fn a_fault_on_a_stream_is_reported_with_its_scope() -> Outcome {
    a_fault_is_reported_with_its_scope(false)
}

#[test]
fn a_fault_in_a_replay_is_reported_with_its_scope() -> Outcome {
    a_fault_is_reported_with_its_scope(true)
}

#[test]
fn a_report_may_panic_use_the_profiler_and_drop_its_own_guard() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, (guards, guard), (sender, seen)) =
        (profiler.track("a", &gpu.a)?, mpsc::channel(), mpsc::channel());
    let (inside, mut calls) = (profiler.clone(), 0);
    guards.send(profiler.on_stall(SHORT, move |_| {
        calls += 1;
        assert!(calls > 1, "on purpose");
        drop::<Subscription>(guard.recv().unwrap());
        sender.send(inside.snapshot().unwrap().running().len()).unwrap();
    })?)?;
    let _open = [track.scope("one")?, track.scope("two")?];
    assert_eq!(seen.iter().collect::<Vec<_>>(), [2]);
    Ok(())
}
