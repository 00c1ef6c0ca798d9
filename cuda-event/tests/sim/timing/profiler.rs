//! What the profiler asks of the driver, and on which thread.

use crate::*;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use support::{Graph, Kernels, cuda, make_current};

/// Longer than the collector stays awake.
const QUIET: Duration = Duration::from_millis(300);

fn empty_scopes(track: &Track<&Stream>, count: usize) -> Result<Graph, Error> {
    make_current(track.timeline().context())?;
    Graph::capture(track.timeline(), || (0..count).try_for_each(|_| track.scope("layer").map(drop)))
}

fn reset_the_device() -> Result<(), Error> {
    // SAFETY: the simulated driver answers for the handles that the profiler still has.
    unsafe { cuda!(cuDevicePrimaryCtxReset(0)) }
}

#[test]
fn it_polls_only_while_a_scope_is_pending_or_captured() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::new(&Context::primary(0)?)?;
    let (track, _watch) = (profiler.track("a", &stream)?, profiler.on_stall(SHORT, |_| ())?);
    // A slow machine can only delay these two, and never make them fail.
    let goes_quiet = || eventually(|| sim.counted("calls", || std::thread::sleep(QUIET)) == 0);
    let polls = || {
        let before = sim.count("calls");
        eventually(|| sim.count("calls") > before);
    };
    goes_quiet();
    assert_eq!(sim.counted("cuModuleLoadData", || track.scope("step")), 0);
    goes_quiet();
    let _graph = empty_scopes(&track, 1)?;
    for _ in 0..2 {
        std::thread::sleep(QUIET);
        polls();
    }
    profiler.set_enabled(false);
    goes_quiet();
    assert_eq!(sim.counted("calls", || track.scope("off")), 1, "it asks only about a capture");
    profiler.set_enabled(true);
    polls();
    drop((track, profiler));
    goes_quiet();
    Ok(())
}

#[test]
fn an_idle_profiler_gives_the_device_no_work_and_still_places_the_next_replay() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::new(&Context::primary(0)?)?;
    let track = profiler.track("a", &stream)?;
    let (graph, _open) = (empty_scopes(&track, 1)?, track.scope("open")?);
    let work = || sim.count("cuEventRecord") + sim.count("cuGraphLaunch");
    eventually(|| {
        let before = work();
        std::thread::sleep(4 * QUIET);
        work() == before
    });
    let launches = sim.count("cuGraphLaunch");
    graph.launch(&stream).and(stream.mark()?.wait())?;
    assert_eq!(profiler.snapshot()?.spans().len(), 1);
    eventually(|| sim.count("cuGraphLaunch") > launches + 1);
    Ok(())
}

#[test]
fn a_coarse_clock_shows_in_the_spans_and_the_table() -> Outcome {
    for tick in [32u32, 1024] {
        let (sim, profiler) = (sim(), Profiler::new());
        let (_coarse, stream) = (sim.set("clock tick", tick), Stream::new(&Context::primary(0)?)?);
        empty_scopes(&profiler.track("a", &stream)?, 1)?.launch(&stream)?;
        stream.mark()?.wait()?;
        let profile = profiler.snapshot()?;
        let expected = (tick > 32).then_some(Duration::from_nanos(1024));
        assert_eq!(profile.spans()[0].duration_uncertainty(), expected);
        assert_eq!(profile.to_string().contains("timed in steps of 1.0µs"), tick > 32);
    }
    Ok(())
}

#[test]
fn a_driver_that_cannot_compile_our_kernels_gets_advice() -> Outcome {
    const JIT_COMPILER_NOT_FOUND: u32 = 221;
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::new(&Context::primary(0)?)?;
    let _refused = sim.set("cuModuleLoadData", JIT_COMPILER_NOT_FOUND);
    let captured = empty_scopes(&profiler.track("a", &stream)?, 1).map(drop);
    assert_fails(captured, ErrorKind::Unsupported, "libnvidia-ptxjitcompiler");
    Ok(())
}

#[test]
fn a_track_on_a_busy_device_does_not_wait_and_its_spans_keep_to_their_bounds() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    let (_shared, gate) = (sim.set("one connection", 1u32), stream.hold(LONG)?);
    // With every stream behind the gate, this returns only if it does not wait for an anchor.
    let track = profiler.track("a", &stream)?;
    drop(track.scope("late")?);
    let behind = Stream::non_blocking(stream.context())?;
    let (_still_held, before) = (behind.hold(LONG)?, Instant::now() + 4 * SHORT);
    std::thread::sleep(before - Instant::now());
    gate.open()?;
    profiler.wait_for_stream_scopes(LONG)?;
    let (after, profile) = (Instant::now(), profiler.snapshot()?);
    let span = &profile.spans()[0];
    let (start, error) = (profile.epoch() + span.start(), span.start_uncertainty());
    let bound = error.unwrap_or(Duration::from_micros(50));
    assert!(before <= start + bound && start - bound <= after, "{span:?}");
    Ok(())
}

#[test]
fn without_any_anchor_a_span_is_marked_in_the_profile_and_the_trace() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    let (elsewhere, shared) =
        (Stream::non_blocking(stream.context())?, sim.set("one connection", 1u32));
    // Only the first anchor is queued behind this gate.
    let (_gate, track) = (elsewhere.hold(LONG)?, profiler.track("a", &stream)?);
    drop(shared);
    Kernels::load(stream.context())?.spin(&stream, SHORT)?;
    track.scope("unsure")?.end()?.wait()?;
    let profile = profiler.snapshot()?;
    assert!(profile.spans()[0].start_uncertainty().is_some_and(|error| error < LONG));
    #[cfg(feature = "trace")]
    {
        let mut trace = Vec::new();
        profile.write_chrome_trace(&mut trace)?;
        assert_eq!(String::from_utf8(trace)?.matches("start_uncertainty_us").count(), 1);
    }
    Ok(())
}

/// Runs `test` while the collector is blocked in destroying an event, behind a held stream.
fn with_the_collector_blocked(
    sim: &Sim,
    track: &Track<&Stream>,
    test: impl FnOnce() -> Outcome,
) -> Outcome {
    let (stream, mut buffer) = (*track.timeline(), 0);
    let (context, hung) = (stream.context(), Stream::non_blocking(stream.context())?);
    // SAFETY: the pointer is to a local.
    support::inside(context, || unsafe { cuda!(cuMemAlloc(&mut buffer, 8)) })?;
    let (gate, hang) = (stream.hold(LONG)?, hung.hold(3 * LONG)?);
    // More events than the pool takes back.
    (0..3000).try_for_each(|_| track.scope("filler").map(drop))?;
    std::thread::scope(|threads| {
        // SAFETY: no work uses the buffer.
        threads.spawn(|| support::inside(context, || unsafe { cuda!(cuMemFree(buffer)) }));
        let (_hang, blocked) = (hang, sim.count("blocked destroys"));
        eventually(|| sim.count("threads freeing") > 0);
        gate.open()?;
        eventually(|| sim.count("blocked destroys") > blocked);
        test()
    })
}

#[test]
fn a_stall_is_reported_while_the_collector_is_blocked() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let (stream, (sender, stalls)) =
        (Stream::non_blocking(&Context::primary(0)?)?, mpsc::channel());
    let track = profiler.track("a", &stream)?;
    with_the_collector_blocked(&sim, &track, || {
        let _open = track.scope("hung")?;
        let _watch =
            profiler.on_stall(10 * SHORT, move |stall| sender.send(stall.to_string()).unwrap())?;
        assert!(stalls.recv_timeout(LONG)?.contains(" in hung on a"));
        assert_eq!(profiler.snapshot()?.running().len(), 1);
        Ok(())
    })
}

#[test]
fn replays_that_outrun_collection_are_counted_exactly() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::with_capacity(usize::MAX));
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    let track = profiler.track("a", &stream)?;
    let (once, often) = (empty_scopes(&track, 7)?, empty_scopes(&track, 100)?);
    with_the_collector_blocked(&sim, &track, || {
        profiler.wait_for_stream_scopes(LONG)?;
        assert_eq!(profiler.drain()?.spans().len(), 3000);
        once.launch(&stream)?;
        (0..1400).try_for_each(|_| often.launch(&stream))?;
        // SAFETY: the stream is alive. A marker could have an event to destroy.
        unsafe { cuda!(cuStreamSynchronize(stream.as_raw())) }?;
        let profile = profiler.drain()?;
        let (spans, dropped) = (profile.spans(), profile.dropped() as usize);
        assert!(
            dropped > 7 && spans.len() > 40_000 && spans.len() + dropped == 140_007,
            "{profile}"
        );
        assert!(profile.running().is_empty());
        Ok(())
    })
}

#[test]
fn a_capture_survives_a_driver_that_cannot_make_the_log() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::new(&Context::primary(0)?)?;
    let track = profiler.track("a", &stream)?;
    make_current(stream.context())?;
    let graph = Graph::capture(&stream, || {
        for call in ["cuModuleLoadData", "cuMemHostRegister_v2", "cuLaunchKernelEx"] {
            let _refused = sim.set(call, super::NOT_SUPPORTED);
            assert_fails(track.scope("refused"), ErrorKind::Unsupported, "NOT_SUPPORTED");
        }
        track.scope("layer").map(drop)
    })?;
    graph.launch(&stream).and(stream.mark()?.wait())?;
    assert_eq!(profiler.snapshot()?.spans().len(), 1);
    Ok(())
}

#[test]
#[cfg(feature = "nvtx")]
fn each_scope_is_an_nvtx_range_whose_name_stays_text() -> Outcome {
    isolated(&[("NVTX_INJECTION64_PATH", "libcuda.so.1")], || {
        let (sim, profiler) = (sim(), Profiler::new());
        let track = profiler.track("a", Stream::new(&Context::primary(0)?)?)?;
        let scopes = (track.scope("100%s µ")?, profiler.host_scope("a\0b"));
        let counts =
            || ["range 100%s µ", "range a\\0b", "ended ranges"].map(|what| sim.count(what));
        assert_eq!(counts(), [1, 1, 0]);
        drop(scopes);
        profiler.set_enabled(false);
        drop(track.scope("100%s µ")?);
        assert_eq!(counts(), [1, 1, 2]);
        Ok(())
    })
}

#[test]
fn host_scopes_before_a_fork_leave_the_driver_to_the_child() -> Outcome {
    fn spans_on_the_device(profiler: &Profiler) -> Result<usize, Error> {
        let track = profiler.track("a", Stream::new(&Context::primary(0)?)?)?;
        track.scope("step")?.end()?.wait()?;
        Ok(profiler.snapshot()?.spans().len())
    }
    isolated(&[], || {
        let [scoped, watched, unused] = [(); 3].map(|()| Profiler::new());
        drop(scoped.host_scope("load"));
        let watch = watched.on_stall(LONG, |_| ())?;
        // A thread that is still starting may hold one of the standard library's locks.
        std::thread::sleep(QUIET);
        assert!(holds_after_fork(move || {
            for inherited in [scoped, watched] {
                drop(inherited.host_scope("ignored"));
                assert_fails(spans_on_the_device(&inherited), ErrorKind::Forked, "a new one");
                assert_fails(inherited.collect(), ErrorKind::Forked, "a new one");
            }
            drop(watch);
            [unused, Profiler::new()].iter().all(|usable| spans_on_the_device(usable).unwrap() == 1)
        }));
        Ok(())
    })
}

#[test]
fn a_wait_covers_the_ends_of_scopes_while_off_and_keeps_one_for_each_stream() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let context = Context::primary(0)?;
    let (held, free) = (Stream::non_blocking(&context)?, Stream::non_blocking(&context)?);
    let tracks = [profiler.track("held", &held)?, profiler.track("free", &free)?];
    profiler.set_enabled(false);
    tracks[0].scope("finished")?.end()?.wait()?;
    let (gate, events) = (held.hold(LONG)?, sim.count("events"));
    for track in tracks.iter().cycle().take(200) {
        track.scope("off")?.end()?;
    }
    assert!(timed_out(profiler.wait_for_stream_scopes(SHORT)) && sim.count("events") < events + 10);
    gate.open()?;
    profiler.wait_for_stream_scopes(LONG)?;
    assert!(profiler.snapshot()?.spans().is_empty());
    Ok(())
}

#[test]
fn a_wait_covers_scopes_that_were_refused_for_being_too_many() -> Outcome {
    let (_sim, profiler) = (sim(), Profiler::new());
    let context = Context::primary(0)?;
    let (free, held) = (Stream::non_blocking(&context)?, Stream::non_blocking(&context)?);
    let (full, track) = (profiler.track("full", &free)?, profiler.track("held", &held)?);
    let _open = (0..65_536).map(|_| full.scope("open")).collect::<Result<Vec<_>, _>>()?;
    for is_only_dropped in [false, true] {
        let (gate, scope) = (held.hold(LONG)?, track.scope("refused")?);
        if is_only_dropped {
            drop(scope)
        } else {
            drop(scope.end()?)
        }
        assert!(timed_out(profiler.wait_for_stream_scopes(SHORT)));
        gate.open()?;
        profiler.wait_for_stream_scopes(LONG)?;
    }
    assert_eq!(profiler.snapshot()?.dropped(), 2);
    Ok(())
}

#[test]
fn a_graph_in_use_keeps_its_scopes_while_others_run_once_and_go() -> Outcome {
    let (_sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    let track = profiler.track("a", &stream)?;
    let (resting, in_use) = (empty_scopes(&track, 3)?, empty_scopes(&track, 4)?);
    for round in 0..68 {
        // The first makes the slots run out between two captures.
        let scopes = if round == 0 { 1017 } else { 1024 };
        empty_scopes(&track, scopes)?.launch(&stream).and(in_use.launch(&stream))?;
        stream.mark()?.wait()?;
        assert_eq!(profiler.drain()?.spans().len(), scopes + 4, "in round {round}");
    }
    resting.launch(&stream).and(stream.mark()?.wait())?;
    let profile = profiler.drain()?;
    assert_eq!((profile.spans().len(), profile.dropped()), (0, 3));
    Ok(())
}

#[test]
fn a_hang_in_one_copy_of_a_graph_is_reported_after_another_has_passed() -> Outcome {
    let (_sim, profiler) = (sim(), Profiler::new());
    let context = Context::primary(0)?;
    let (hung, free) = (Stream::non_blocking(&context)?, Stream::non_blocking(&context)?);
    let (track, event) = (profiler.track("a", &hung)?, Event::new(&context)?);
    make_current(&context)?;
    let [one, other] = support::two_copies(&hung, || {
        track.scope("layer").and_then(|_layer| wait_external(&hung, &event))
    })?;
    // Each launch waits for the event's latest record.
    let elsewhere = Stream::non_blocking(&context)?;
    let gate = elsewhere.hold(LONG)?;
    event.record(&elsewhere).and(one.launch(&hung))?;
    eventually(|| profiler.running().unwrap().len() == 1);
    event.record(&free).and(other.launch(&free)).and(free.mark()?.wait())?;
    assert_eq!(profiler.running()?.len(), 1);
    let (sender, stalls) = mpsc::channel();
    let _watch = profiler.on_stall(SHORT, move |stall| _ = sender.send(stall.to_string()))?;
    assert!(stalls.recv_timeout(LONG)?.contains(", in layer on a"));
    gate.open().and(hung.mark()?.wait())?;
    let profile = profiler.snapshot()?;
    assert_eq!((profile.running().len(), profile.spans().len(), profile.dropped()), (0, 2, 0));
    Ok(())
}

fn a_fault_during_sleep_is_reported_after(
    meet_it: impl FnOnce(&Profiler, &Track<&Stream>) -> Result<(), Error>,
) -> Outcome {
    isolated(&[], || {
        let (stream, profiler) = (Stream::new(&Context::primary(0)?)?, Profiler::new());
        let (track, (sender, stalls)) = (profiler.track("a", &stream)?, mpsc::channel());
        let _watch = profiler.on_stall(LONG, move |stall| _ = sender.send(stall.clone()))?;
        track.scope("finished")?.end()?.wait()?;
        std::thread::sleep(2 * QUIET);
        Kernels::load(stream.context())?.fault(&stream)?;
        eventually(|| stream.mark().is_err());
        assert_fails(meet_it(&profiler, &track), ErrorKind::DeviceFault, "faulted");
        let stall = stalls.recv_timeout(LONG / 6)?;
        assert!(matches!(stall.cause(), profiler_types::StallCause::Fault(_)), "{stall}");
        Ok(())
    })
}

#[test]
fn a_misaligned_address_is_not_put_on_the_running_scope_alone() -> Outcome {
    isolated(&[], || {
        let (sim, profiler, (sender, stalls)) = (sim(), Profiler::new(), mpsc::channel());
        let stream = Stream::new(&Context::primary(0)?)?;
        let (track, _misaligned) = (profiler.track("a", &stream)?, sim.set("fault code", 716u32));
        let _watch = profiler.on_stall(LONG, move |stall| _ = sender.send(stall.to_string()))?;
        let _scope = track.scope("next")?;
        eventually(|| profiler.running().unwrap().len() == 1);
        Kernels::load(stream.context())?.fault(&stream)?;
        let report = stalls.recv_timeout(LONG)?;
        assert!(report.contains("device fault in or just before next"), "{report}");
        Ok(())
    })
}

#[test]
fn a_fault_that_a_scope_meets_wakes_the_watchdog() -> Outcome {
    a_fault_during_sleep_is_reported_after(|_, track| track.scope("next").map(drop))
}

#[test]
fn a_fault_that_a_scope_meets_while_off_wakes_the_watchdog() -> Outcome {
    a_fault_during_sleep_is_reported_after(|profiler, track| {
        profiler.set_enabled(false);
        track.scope("next")?.end().map(drop)
    })
}

#[test]
fn a_fault_that_collection_meets_wakes_the_watchdog() -> Outcome {
    a_fault_during_sleep_is_reported_after(|profiler, _| profiler.collect())
}

#[test]
fn a_log_that_cannot_be_made_leaks_no_module() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::new(&Context::primary(0)?)?;
    let (track, modules) = (profiler.track("a", &stream)?, sim.count("modules"));
    for call in ["cuModuleGetFunction", "cuMemHostRegister_v2"] {
        let _refused = sim.set(call, super::NOT_SUPPORTED);
        assert_fails(empty_scopes(&track, 1).map(drop), ErrorKind::Unsupported, "NOT_SUPPORTED");
        assert_eq!(sim.count("modules"), modules);
    }
    Ok(())
}

#[test]
fn replays_give_spans_in_a_context_that_has_been_reset() -> Outcome {
    isolated(&[], || {
        let profiler = Profiler::new();
        for _ in 0..2 {
            let stream = Stream::non_blocking(&Context::primary(0)?)?;
            let graph = empty_scopes(&profiler.track("a", &stream)?, 5)?;
            graph.launch(&stream).and(stream.mark()?.wait())?;
            let profile = profiler.drain()?;
            assert_eq!((profile.spans().len(), profile.dropped()), (5, 0));
            drop((graph, stream));
            reset_the_device()?;
        }
        Ok(())
    })
}

#[test]
fn a_time_alone_does_not_finish_a_streams_last_scope() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    let track = profiler.track("a", &stream)?;
    let scope = track.scope("lost")?;
    eventually(|| profiler.running().unwrap().len() == 1);
    let _refused = sim.set("cuEventQuery", super::NOT_SUPPORTED);
    drop(scope);
    // SAFETY: the stream is alive.
    unsafe { cuda!(cuStreamSynchronize(stream.as_raw())) }?;
    assert_fails(profiler.collect(), ErrorKind::Unsupported, "NOT_SUPPORTED");
    Ok(())
}

#[test]
fn events_do_not_pile_up_without_bound_while_the_collector_is_blocked() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    let track = profiler.track("a", &stream)?;
    with_the_collector_blocked(&sim, &track, || {
        for _ in 0..140 {
            (0..1000).try_for_each(|_| track.scope("step").map(drop))?;
            profiler.running()?;
        }
        assert!(sim.count("events") < 275_000, "of 280,000 stamps");
        Ok(())
    })?;
    eventually(|| {
        track.scope("later").and_then(Scope::end).and_then(|end| end.wait()).unwrap();
        profiler.drain().unwrap().spans().iter().any(|span| span.name() == "later")
    });
    Ok(())
}

#[test]
fn a_watchdog_never_queries_the_legacy_stream_and_leaves_nothing_behind() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::new(&Context::primary(0)?)?;
    let mut queries = 0;
    for stream in [stream.as_stream(), stream.context().default_stream()] {
        queries = sim.count("cuStreamQuery");
        let (track, (sender, stalls)) = (profiler.track("a", stream)?, mpsc::channel());
        let _open = track.scope("rests")?;
        let _watch = profiler.on_stall(QUIET, move |stall| _ = sender.send(stall.to_string()))?;
        assert!(stalls.recv_timeout(LONG)?.contains("the host is stuck"));
    }
    assert_eq!(sim.count("cuStreamQuery"), queries);
    drop((profiler, stream));
    sim.assert_nothing_is_left();
    Ok(())
}

#[test]
fn neither_a_wait_nor_a_drop_marks_a_stream_that_a_reset_has_destroyed() -> Outcome {
    isolated(&[], || {
        let (sim, profiler) = (sim(), Profiler::new());
        let stream = Stream::non_blocking(&Context::primary(0)?)?;
        let track = profiler.track("a", &stream)?;
        profiler.set_enabled(false);
        drop(track.scope("off")?);
        reset_the_device()?;
        let _restarted = Context::primary(0)?;
        let uses = sim.counted("cuStreamIsCapturing", || {
            let waited = profiler.wait_for_stream_scopes(LONG);
            assert_fails(waited, ErrorKind::ContextDestroyed, "reset");
            drop(track);
        });
        assert_eq!(uses, 0);
        Ok(())
    })
}

#[test]
fn waits_keep_their_limit_and_leave_one_thread_while_a_record_is_blocked() -> Outcome {
    isolated(&[], || {
        let (sim, profiler) = (sim(), Profiler::new());
        let stream = Stream::non_blocking(&Context::primary(0)?)?;
        let track = profiler.track("a", &stream)?;
        profiler.set_enabled(false);
        drop(track.scope("off")?);
        let blocked = sim.set("blocked records", 1u32);
        let threads = || std::fs::read_dir("/proc/self/task").map(Iterator::count);
        let before = threads()?;
        (0..4).for_each(|_| assert!(timed_out(profiler.wait_for_stream_scopes(SHORT))));
        assert_eq!(threads()?, before + 1);
        drop(blocked);
        Ok(profiler.wait_for_stream_scopes(LONG)?)
    })
}

#[test]
fn scopes_that_a_reset_has_destroyed_are_dropped_without_a_question() -> Outcome {
    isolated(&[], || {
        let (sim, profiler) = (sim(), Profiler::new());
        let stream = Stream::non_blocking(&Context::primary(0)?)?;
        let track = profiler.track("a", &stream)?;
        std::mem::forget(track.scope("open")?);
        reset_the_device()?;
        assert_eq!(profiler.snapshot()?.dropped(), 1);
        let before = sim.count("events used after their context");
        drop((track, profiler));
        assert_eq!(sim.count("events used after their context"), before);
        Ok(())
    })
}

#[test]
fn a_track_leaves_no_mark_for_replays_while_another_is_on_its_stream() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    let lasting = profiler.track("lasting", &stream)?;
    let _graph = empty_scopes(&lasting, 1)?;
    let brief = profiler.track("brief", &stream)?;
    assert_eq!(sim.counted("cuStreamIsCapturing", || drop(brief)), 0);
    assert_ne!(sim.counted("cuStreamIsCapturing", || drop(lasting)), 0);
    Ok(())
}

#[test]
fn a_wait_fails_if_a_reset_has_cut_a_scope_short() -> Outcome {
    isolated(&[], || {
        let (sim, profiler) = (sim(), Profiler::new());
        let stream = Stream::non_blocking(&Context::primary(0)?)?;
        let track = profiler.track("a", &stream)?;
        let _not_ready = ["cuEventQuery", "cuEventElapsedTime_v2"].map(|it| sim.set(it, 600u32));
        drop(track.scope("pending")?);
        reset_the_device()?;
        assert_fails(profiler.wait_for_stream_scopes(LONG), ErrorKind::ContextDestroyed, "reset");
        Ok(())
    })
}

#[test]
fn an_end_from_before_a_reset_is_never_asked_about() -> Outcome {
    isolated(&[], || {
        let (sim, profiler) = (sim(), Profiler::new());
        profiler.set_enabled(false);
        let end_a_scope_on = |name: &str| {
            let stream = Stream::non_blocking(&Context::primary(0)?)?;
            profiler.track(name, &stream)?.scope("off")?.end()?;
            stream.mark()?.wait()
        };
        end_a_scope_on("old")?;
        reset_the_device()?;
        let before = sim.count("events used after their context");
        // Some of these tracks keep their ends in the same list as the old one.
        (0..100).try_for_each(|number| end_a_scope_on(&number.to_string()))?;
        assert_eq!(profiler.pending_ends().unwrap_err().kind(), ErrorKind::ContextDestroyed);
        profiler.wait_for_stream_scopes(LONG)?;
        assert_eq!(sim.count("events used after their context"), before);
        Ok(())
    })
}
