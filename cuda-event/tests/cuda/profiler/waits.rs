//! What a wait for the profiler covers, when scopes have left no mark.

use super::graphs::capturing_gpu;
use super::*;

#[track_caller]
fn assert_it_waits_for(gate: Gate, profiler: &Profiler) {
    assert!(timed_out(profiler.wait_for_stream_scopes(4 * SHORT)));
    gate.open().unwrap();
    profiler.wait_for_stream_scopes(LONG).unwrap();
}

fn borrowed(stream: &Stream) -> BorrowedStream<'_> {
    // SAFETY: the borrow keeps the stream alive.
    unsafe { BorrowedStream::from_raw(stream.context(), stream.as_raw()) }
}

#[test]
fn a_replay_on_any_tracks_stream_is_covered() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let (a, _b) = (profiler.track("a", &gpu.a)?, profiler.track("b", &gpu.b)?);
    let graph = Graph::capture(&gpu.a, || a.scope("layer").map(drop))?;
    graph.launch(&gpu.a)?;
    assert_eq!(finished(&profiler).spans().len(), 1);
    for stream in [&gpu.a, &gpu.b] {
        let gate = stream.hold(LONG)?;
        graph.launch(stream)?;
        assert_it_waits_for(gate, &profiler);
    }
    let gate = gpu.a.hold(LONG)?;
    graph.launch(&gpu.a)?;
    drop(a);
    assert_it_waits_for(gate, &profiler);
    let (again, gate) = (profiler.track("a", &gpu.a)?, gpu.a.hold(LONG)?);
    graph.launch(&gpu.a)?;
    drop(again);
    assert_it_waits_for(gate, &profiler);
    assert_eq!(profiler.snapshot()?.spans().len(), 5);
    Ok(())
}

#[test]
fn a_scope_that_began_while_off_is_covered_even_once_its_track_has_gone() -> Outcome {
    let gpu = gpu();
    let per_thread = gpu.ctx.per_thread_stream();
    for stream in [gpu.a.as_stream(), gpu.ctx.default_stream(), per_thread.as_stream()] {
        for keeps_the_track in [true, false] {
            let profiler = Profiler::new();
            let track = profiler.track("a", stream)?;
            profiler.set_enabled(false);
            let (scope, gate) = (track.scope("off")?, stream.hold(LONG)?);
            profiler.set_enabled(true);
            drop(scope);
            let _track = keeps_the_track.then_some(track);
            assert_it_waits_for(gate, &profiler);
        }
    }
    Ok(())
}

/// The driver may give each new stream the handle of the one before.
#[test]
fn a_new_stream_under_the_same_name_does_not_hide_the_work_of_one_that_has_gone() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    profiler.set_enabled(false);
    let new_track = || profiler.track("request", Stream::non_blocking(&gpu.ctx)?);
    let first = new_track()?;
    let gate = first.scope("off").and_then(|_scope| first.timeline().hold(LONG))?;
    drop(first);
    (0..8).try_for_each(|_| new_track()?.scope("off").map(drop))?;
    assert_it_waits_for(gate, &profiler);
    Ok(())
}

#[test]
fn another_track_can_wait_for_a_scope_that_began_while_off() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (a, b) = (profiler.track("a", &gpu.a)?, profiler.track("b", &gpu.b)?);
    profiler.set_enabled(false);
    let gate = a.scope("off").and_then(|_scope| gpu.a.hold(LONG))?;
    profiler.pending_ends()?.iter().try_for_each(|end| b.wait_for(end))?;
    assert!(is_stuck(&gpu.b));
    gate.open()?;
    assert!(is_free(&gpu.b));
    Ok(())
}

#[test]
fn later_work_is_not_waited_for_while_every_scope_has_its_mark() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    for is_enabled in [false, true] {
        profiler.set_enabled(is_enabled);
        drop(track.scope("step")?);
    }
    let (_gate, behind) = held(&gpu.a);
    profiler.wait_for_stream_scopes(LONG / 2)?;
    assert!(!behind.is_complete()?);
    Ok(())
}

#[test]
fn a_stream_that_is_out_of_reach_is_refused() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let is_refused = || {
        assert_fails(profiler.wait_for_stream_scopes(LONG), ErrorKind::InvalidArgument, "\"far\"");
    };
    let track = profiler.track("far", borrowed(&gpu.a))?;
    profiler.set_enabled(false);
    drop(track.scope("off")?);
    is_refused();
    is_refused();
    track.scope("marked")?.end()?;
    profiler.wait_for_stream_scopes(LONG)?;

    Graph::capture(&gpu.a, || track.scope("captured").map(drop))?;
    is_refused();
    drop(track.scope("off")?);
    drop(track);
    is_refused();
    profiler.wait_for_stream_scopes(LONG)?;

    let track = profiler.track("far", gpu.ctx.per_thread_stream())?;
    drop(track.scope("off")?);
    std::thread::scope(|threads| threads.spawn(is_refused).join().unwrap());
    Ok(profiler.wait_for_stream_scopes(LONG)?)
}

#[test]
fn a_wait_inside_a_capture_is_refused_and_leaves_it_whole() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let graph = Graph::capture(&gpu.a, || {
        drop(track.scope("layer")?);
        assert_fails(profiler.wait_for_stream_scopes(LONG), ErrorKind::Capturing, "end the");
        Ok(())
    })?;
    graph.launch(&gpu.a)?;
    assert_eq!(finished(&profiler).spans().len(), 1);
    Ok(())
}

#[test]
fn a_scope_that_began_while_off_fails_behind_a_broken_wait() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (a, b) = (profiler.track("a", &gpu.a)?, profiler.track("b", &gpu.b)?);
    profiler.set_enabled(false);
    let _expires = a.scope("off").and_then(|_scope| gpu.a.hold(SHORT))?;
    let waited = profiler.wait_for_stream_scopes(LONG);
    profiler.pending_ends()?.iter().try_for_each(|end| b.wait_for(end))?;
    let followed = gpu.b.mark()?.wait();
    gpu.a.clear_broken_waits().and(gpu.b.clear_broken_waits())?;
    assert_fails(waited, ErrorKind::GateExpired, "clear_broken_waits");
    assert_fails(followed, ErrorKind::GateExpired, "clear_broken_waits");
    Ok(profiler.wait_for_stream_scopes(LONG)?)
}

#[test]
fn a_scope_behind_a_broken_wait_is_covered_until_it_ends() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let stream = Stream::non_blocking(&gpu.ctx)?;
    let (track, _expired) = (profiler.track("a", &stream)?, stream.hold(SHORT)?);
    let scope = track.scope("late")?;
    assert!(stream.mark()?.wait_timeout(LONG).is_err());
    let _gate = stream.hold(LONG)?;
    drop(scope);
    for _ in 0..3 {
        assert!(profiler.wait_for_stream_scopes(SHORT).is_err());
    }
    Ok(())
}

#[test]
fn a_borrowed_track_that_could_have_a_replay_is_refused() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let (a, _b) = (profiler.track("a", &gpu.a)?, profiler.track("b", borrowed(&gpu.b))?);
    Graph::capture(&gpu.a, || a.scope("layer").map(drop))?.launch(&gpu.b)?;
    assert_fails(profiler.wait_for_stream_scopes(LONG), ErrorKind::InvalidArgument, "borrowed");
    Ok(gpu.b.mark()?.wait()?)
}
