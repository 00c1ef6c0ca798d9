//! Naming what hangs.

use super::graphs::capturing_gpu;
use super::*;
use cuda_event::profiler_types::{Stall, StallCause, StallWatch, Subscription};
use std::sync::mpsc::{self, Receiver};

const LIMIT: Duration = Duration::from_millis(100);
/// A gate cannot be captured, so replays hang in a kernel that ends by itself.
const HANG: Duration = Duration::from_millis(1500);

fn watch(profiler: &Profiler, limit: impl Into<StallWatch>) -> (Subscription, Receiver<Stall>) {
    let (sender, stalls) = mpsc::channel();
    (profiler.on_stall(limit, move |stall| _ = sender.send(stall.clone())).unwrap(), stalls)
}

fn running(profiler: &Profiler) -> Vec<String> {
    let running = profiler.running().unwrap();
    running.iter().map(|scope| scope.names().collect::<Vec<_>>().join("/")).collect()
}

/// Queues layers 1 to 3 in a step. Layer 2 runs `inside`.
fn step(track: &Track<&Stream>, inside: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    let mut step = track.scope("step")?;
    step.arg("number", 7);
    drop(track.scope("layer 1")?);
    track.scope("layer 2").and_then(|_layer| inside())?;
    track.scope("layer 3").map(drop)
}

fn assert_layer_2_is_named(profiler: &Profiler, stalls: &Receiver<Stall>) {
    let stall = stalls.recv_timeout(LONG).unwrap();
    assert_eq!(running(profiler), ["step", "step/layer 2"]);
    let scope = stall.scope().unwrap();
    assert!(matches!(stall.cause(), StallCause::LongScope) && scope.age() >= LIMIT, "{stall}");
    assert_eq!((scope.name(), scope.track(), stall.track()), ("layer 2", "model", Some("model")));
    assert!(stall.waiting().eq(["layer 3"]) && stall.running().len() == 2, "{stall}");
    assert!(stall.finished().map(|(name, _)| name).eq(["layer 1"]), "{stall}");
    let text = stall.to_string();
    let parts = [
        &format!("process {}] stall: the device has been stuck for ", std::process::id()),
        "in step (number=7) > layer 2 on model\n",
        "waiting:\n    layer 3",
        "last finished:\n    layer 1 (",
    ];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    assert!(stalls.recv_timeout(2 * LIMIT).is_err(), "it is reported once");
}

#[track_caller]
fn assert_it_ends(stalls: &Receiver<Stall>) {
    let end = stalls.recv_timeout(LONG).unwrap();
    assert!(matches!(end.cause(), StallCause::Ended(time) if *time >= LIMIT), "{end}");
    assert!(end.to_string().contains("the stall has ended"), "{end}");
    assert!(stalls.recv_timeout(LIMIT / 2).is_err());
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
    assert!(
        profile.to_string().contains("running: step (number=7) > layer 2 on model"),
        "{profile}"
    );
    #[cfg(feature = "trace")]
    {
        let trace = trace_of(&profile);
        let unfinished = events(&trace).filter(|event| event["args"]["unfinished"] == true);
        let long = unfinished.filter(|event| event["dur"].as_f64() > Some(1e5));
        assert!(long.map(|event| &event["name"]).eq(["step", "layer 2"]));
        assert!(events(&trace).any(|event| event["args"]["number"] == "7"));
    }
    drop(gate);
    assert_it_ends(&stalls);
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
fn a_stuck_host_is_told_from_a_stuck_device_and_its_thread_is_named() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, (_watch, stalls)) = (profiler.track(NASTY, &gpu.a)?, watch(&profiler, 2 * LIMIT));
    let open = track.scope(NASTY)?;
    let stall = stalls.recv_timeout(LONG)?;
    assert!(matches!(stall.cause(), StallCause::StuckHost), "{stall}");
    assert_eq!(stall.scope().unwrap().name(), NASTY);
    let number = std::fs::read_link("/proc/thread-self")?.file_name().unwrap().to_owned();
    assert_eq!(number.to_str(), stall.thread_number().map(|it| it.to_string()).as_deref());
    let text = stall.to_string();
    assert!(text.contains(std::thread::current().name().unwrap()), "{text}");
    assert!(!text.contains(['\n', '\u{1b}', '\u{202e}']), "{text}");
    drop(open);
    assert_it_ends(&stalls);

    // As when a thread waits for the device inside its scope.
    let (_open, _gate) = (track.scope("waits")?, gpu.a.hold(LONG)?);
    let stall = stalls.recv_timeout(LONG)?;
    assert!(matches!(stall.cause(), StallCause::LongScope) && stall.thread_number().is_none());
    assert!(stall.to_string().contains("stuck, or busy without a break"), "{stall}");
    Ok(())
}

#[test]
fn a_stuck_host_is_told_from_a_stuck_device_on_the_legacy_stream() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let legacy = gpu.ctx.default_stream();
    let (track, (_watch, stalls)) = (profiler.track("a", legacy)?, watch(&profiler, 3 * LIMIT));
    let open = track.scope("rests")?;
    let stall = stalls.recv_timeout(LONG)?;
    assert!(matches!(stall.cause(), StallCause::StuckHost), "{stall}");
    drop(open);
    assert_it_ends(&stalls);

    let (_open, _gate) = (track.scope("waits")?, legacy.hold(LONG)?);
    let stall = stalls.recv_timeout(LONG)?;
    assert!(matches!(stall.cause(), StallCause::LongScope), "{stall}");
    Ok(())
}

#[test]
fn a_hang_is_placed_after_the_last_waypoint_of_its_scope() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("model", &gpu.a)?;
    let (_watch, stalls) = watch(&profiler, StallWatch::new(LIMIT).host(false));
    for (last, expected) in [(Some("layer 2"), "layer 2"), (None, "step")] {
        let step = track.scope("step")?;
        (0..2000).try_for_each(|_| track.waypoint(Some("layer 1".into())))?;
        track.waypoint(last.map(Into::into))?;
        let gate = track.timeline().hold(LONG)?;
        track.waypoint(Some("layer 3".into()))?;
        drop(step);
        assert_eq!(stalls.recv_timeout(LONG)?.scope().unwrap().name(), expected);
        drop(gate);
        assert_it_ends(&stalls);
    }
    let (_next, _gate) = (track.scope("next")?, track.timeline().hold(LONG)?);
    assert_eq!(stalls.recv_timeout(LONG)?.scope().unwrap().name(), "next");
    Ok(())
}

#[test]
fn a_legacy_stream_that_gets_through_its_work_is_not_stuck() -> Outcome {
    isolated(&[], || {
        let (gpu, profiler) = (gpu(), Profiler::new());
        let legacy = gpu.ctx.default_stream();
        let track = profiler.track("a", legacy)?;
        let (_watch, stalls) = watch(&profiler, StallWatch::new(8 * LIMIT).host(false));
        let _open = track.scope("other work")?;
        gpu.kernels.spin(legacy, LIMIT / 2)?;
        for _ in 0..40 {
            let last = legacy.mark()?;
            gpu.kernels.spin(legacy, LIMIT / 2)?;
            last.wait()?;
        }
        assert!(stalls.try_recv().is_err());
        let _gate = legacy.hold(LONG)?;
        let stall = stalls.recv_timeout(LONG)?;
        assert!(stall.to_string().contains("the device has been stuck for "), "{stall}");
        Ok(())
    })
}

/// Captures on one stream again and again, while watchdogs ask about it or about the legacy stream.
fn captures_are_unharmed_by_watchdogs(watches_legacy: bool) -> Outcome {
    isolated(&[], || {
        let (gpu, profiler) = (capturing_gpu(), Profiler::new());
        let watched = if watches_legacy { gpu.ctx.default_stream() } else { gpu.a.as_stream() };
        let track = profiler.track("model", watched)?;
        let _open = track.scope("captures")?;
        eventually(|| running(&profiler) == ["captures"]);
        if !watches_legacy {
            // No question is safe from a stream's first capture, so a watchdog is shown that one.
            Graph::capture(&gpu.a, || {
                let (_watch, stalls) = watch(&profiler, SHORT);
                stalls.recv_timeout(LONG).unwrap();
                gpu.kernels.spin(&gpu.a, Duration::ZERO)
            })?;
        }
        let mut silent: Vec<_> = (0..4).map(|_| watch(&profiler, SHORT)).collect();
        let (began, mut reported) = (Instant::now(), Vec::new());
        while !silent.is_empty() || began.elapsed() < 10 * LIMIT {
            assert!(began.elapsed() < LONG, "a watchdog never reported");
            Graph::capture(&gpu.a, || gpu.kernels.spin(&gpu.a, Duration::ZERO))?;
            // A watchdog goes on asking after its report.
            let place = silent.iter().position(|(_, stalls)| stalls.try_recv().is_ok());
            reported.extend(place.map(|place| silent.remove(place)));
        }
        assert_eq!(reported.len(), 4);
        Ok(profiler.collect()?)
    })
}

#[test]
fn captures_that_begin_as_a_watchdog_asks_about_their_stream_are_unharmed() -> Outcome {
    captures_are_unharmed_by_watchdogs(false)
}

#[test]
fn captures_that_begin_as_a_watchdog_asks_about_the_legacy_stream_are_unharmed() -> Outcome {
    captures_are_unharmed_by_watchdogs(true)
}

#[test]
fn a_hang_is_named_while_the_host_is_blocked_in_launches_behind_it() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, (_watch, stalls)) = (profiler.track("model", &gpu.a)?, watch(&profiler, 3 * LIMIT));
    let _open = track.scope("floods")?;
    gpu.kernels.spin(&gpu.a, HANG)?;
    (0..3000).try_for_each(|_| gpu.kernels.spin(&gpu.a, Duration::ZERO))?;
    let stall = stalls.try_recv()?;
    assert!(matches!(stall.cause(), StallCause::LongScope), "{stall}");
    Ok(())
}

#[test]
fn a_stream_that_is_only_borrowed_is_never_asked_about() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (stream, (_watch, stalls)) = (Stream::new(&gpu.ctx)?, watch(&profiler, LIMIT));
    // SAFETY: the stream outlives the track.
    let track =
        profiler.track("a", unsafe { BorrowedStream::from_raw(&gpu.ctx, stream.as_raw()) })?;
    let _open = track.scope("open")?;
    let stall = stalls.recv_timeout(LONG)?;
    assert!(matches!(stall.cause(), StallCause::StuckHostOrDevice), "{stall}");
    assert!(stall.to_string().contains("either the device or thread"), "{stall}");
    Ok(())
}

#[test]
fn a_leaked_scope_and_track_keep_their_stream_for_the_watchdog() -> Outcome {
    isolated(&[], || {
        let (gpu, profiler) = (gpu(), Profiler::new());
        let stream = Stream::new(&gpu.ctx)?;
        let track = profiler.track("a", &stream)?;
        std::mem::forget(track.scope("leaked")?);
        std::mem::forget(track);
        drop(stream);
        let (_watch, stalls) = watch(&profiler, 2 * LIMIT);
        assert!(matches!(stalls.recv_timeout(LONG)?.cause(), StallCause::StuckHost));
        Ok(())
    })
}

#[test]
fn the_host_can_be_left_unwatched_and_the_device_is_still_watched() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("model", &gpu.a)?;
    let (_watch, stalls) = watch(&profiler, StallWatch::new(2 * LIMIT).host(false));
    let _open = track.scope("compiles")?;
    for _ in 0..6 {
        gpu.kernels.spin(&gpu.a, LIMIT / 4)?;
        assert!(stalls.recv_timeout(LIMIT).is_err());
    }
    let _gate = gpu.a.hold(LONG)?;
    assert!(matches!(stalls.recv_timeout(LONG)?.cause(), StallCause::LongScope));
    Ok(())
}

#[test]
fn silence_is_reported_to_those_who_ask() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("model", &gpu.a)?;
    track.scope("last step")?.end()?.wait()?;
    let (_plain, never) = watch(&profiler, LIMIT);
    let (_watch, stalls) = watch(&profiler, StallWatch::new(2 * LIMIT).silence(true));
    let stall = stalls.recv_timeout(LONG)?;
    assert!(matches!(stall.cause(), StallCause::Silence(time) if *time >= LIMIT), "{stall}");
    assert!(stall.thread_number().is_some() && stall.to_string().contains("last step ("));
    assert!(stalls.recv_timeout(4 * LIMIT).is_err() && never.try_recv().is_err());
    drop(track.scope("next step")?);
    assert_it_ends(&stalls);
    Ok(())
}

#[test]
fn one_hang_under_10_000_scopes_and_beside_many_tracks_gives_one_small_report() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("model", &gpu.a)?;
    let name = |depth| format!("{depth} {}", "x".repeat(300));
    let _open = (0..10_000).map(|depth| track.scope(name(depth))).collect::<Result<Vec<_>, _>>()?;
    gpu.a.mark()?.wait()?;
    let (gate, stuck) = held(&gpu.a);
    gpu.b.wait_event(&stuck)?;
    let (_watch, stalls) = watch(&profiler, 3 * LIMIT);
    let blocked = |index| profiler.track(&name(index), &gpu.b)?.scope("blocked").map(drop);
    (0..50).try_for_each(blocked)?;
    let stall = stalls.recv_timeout(LONG)?;
    let text = stall.to_string();
    assert!(stall.scope().unwrap().name().starts_with("9999 x") && text.contains("> 9999 x"));
    assert!(text.len() < 8000, "{} bytes", text.len());
    (50..100).try_for_each(blocked)?;
    assert!(stalls.recv_timeout(8 * LIMIT).is_err());
    Ok(gate.open()?)
}

#[test]
fn a_track_that_went_on_working_has_a_hang_of_its_own() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (_watch, stalls) = watch(&profiler, 2 * LIMIT);
    let mut gates = Vec::new();
    for (name, stream) in [("first", &gpu.a), ("second", &gpu.b)] {
        let track = profiler.track(name, stream)?;
        track.scope("works")?.end()?.wait()?;
        gates.push(track.scope("hangs").and_then(|_scope| stream.hold(LONG))?);
        assert_eq!(stalls.recv_timeout(LONG)?.track(), Some(name));
    }
    Ok(())
}

#[test]
fn a_stopped_process_is_no_hang() -> Outcome {
    isolated(&[], || {
        let (gpu, profiler) = (gpu(), Profiler::new());
        let (track, (_watch, stalls)) =
            (profiler.track("a", &gpu.a)?, watch(&profiler, 10 * LIMIT));
        let _open = track.scope("step")?;
        std::thread::sleep(LIMIT);
        let pause = format!("kill -STOP {0}; sleep 1.5; kill -CONT {0}", std::process::id());
        assert!(std::process::Command::new("sh").args(["-c", &pause]).status()?.success());
        assert!(stalls.recv_timeout(2 * LIMIT).is_err());
        Ok(())
    })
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
        let stall =
            stalls.iter().find(|stall| matches!(stall.cause(), StallCause::NoProgress(_))).unwrap();
        assert!(matches!(stall.cause(), StallCause::NoProgress(time) if *time >= LIMIT), "{stall}");
        assert!(
            stall.waiting().eq(["after"]) && stall.finished().last().unwrap().0 == "before",
            "{stall}"
        );
        gpu.a.mark()?.wait()?;
        assert_it_ends(&stalls);
    }
    Ok(())
}

#[test]
fn a_long_queue_that_keeps_moving_is_no_stall() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("model", &gpu.a)?;
    let graph = Graph::capture(&gpu.a, || step(&track, || gpu.kernels.spin(&gpu.a, 4 * SHORT)))?;
    let (_watch, stalls) = watch(&profiler, 5 * LIMIT);
    let around = track.scope("the whole run")?;
    (0..50).try_for_each(|_| graph.launch(&gpu.a))?;
    track.scope("behind the replays")?.end()?.wait()?;
    drop(around);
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
            stall.to_string().contains("] device fault in step (number=7) > layer 2 on model"),
            "{stall}"
        );
        assert!(
            stall.waiting().eq(["layer 3"]) && stalls.recv_timeout(3 * LIMIT).is_err(),
            "{stall}"
        );
        let profile = profiler.drain()?;
        assert_eq!(profile.error().map(Error::kind), Some(ErrorKind::DeviceFault));
        assert!(profile.to_string().contains("\nerror: "), "{profile}");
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
    let (inside, mut calls, (panics, panicked)) = (profiler.clone(), 0, mpsc::channel());
    guards.send(profiler.on_stall(SHORT, move |_| {
        calls += 1;
        panics.send(()).unwrap();
        assert!(calls > 1, "on purpose");
        drop::<Subscription>(guard.recv().unwrap());
        sender.send(inside.snapshot().is_ok()).unwrap();
    })?)?;
    let open = [track.scope("one")?, track.scope("two")?];
    panicked.recv_timeout(LONG)?;
    drop(open);
    assert!(seen.iter().eq([true]));
    Ok(())
}
