//! Scopes inside graphs.

use super::*;
use cuda_event::sys::CUstreamCaptureStatus;
use std::ptr::null_mut;
use support::two_copies;

const LAYER: Duration = Duration::from_micros(200);
/// An estimate of what the stamps add is taken off a replay's span. It is never more than this.
const MOST_TAKEN_OFF: Duration = Duration::from_micros(3);

pub fn capturing_gpu() -> Gpu {
    let gpu = gpu();
    support::make_current(&gpu.ctx).unwrap();
    gpu
}

fn replay(graph: &Graph, stream: &Stream, times: usize) -> Result<(), Error> {
    (0..times).try_for_each(|_| graph.launch(stream))?;
    stream.mark()?.wait()
}

fn covers(span: &Span, work: Duration) -> bool {
    span.duration() + MOST_TAKEN_OFF >= work
}

fn empty_scopes(track: &Track<&Stream>, name: &'static str, count: usize) -> Result<Graph, Error> {
    Graph::capture(track.timeline(), || (0..count).try_for_each(|_| track.scope(name).map(drop)))
}

#[test]
fn each_replay_in_flight_gives_its_own_nested_spans_on_the_hosts_clock() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("model", &gpu.a)?;
    let graph = Graph::capture(&gpu.a, || {
        let mut step = track.scope("step")?;
        step.arg("batch", 8);
        (1..=2).try_for_each(|layer| {
            let _layer = track.scope(format!("layer {layer}"))?;
            gpu.kernels.spin(&gpu.a, layer * LAYER)
        })
    })?;
    assert!(finished(&profiler).spans().is_empty());
    // Launched on another stream than it was captured on.
    let gate = gpu.b.hold(LONG)?;
    (0..8).try_for_each(|_| graph.launch(&gpu.b))?;
    std::thread::sleep(4 * SHORT);
    let opened = Instant::now();
    gate.open()?;
    gpu.b.mark()?.wait()?;
    let (done, profile) = (Instant::now(), finished(&profiler));

    let [steps, first, second] = ["step", "layer 1", "layer 2"].map(|name| named(&profile, name));
    assert_eq!((steps.len(), first.len(), second.len(), profile.dropped()), (8, 8, 8, 0));
    for ((step, first), second) in steps.iter().zip(first).zip(second) {
        assert_eq!(
            [step.parent(), first.parent(), second.parent()],
            [None, Some(step.id()), Some(step.id())]
        );
        assert!(covers(first, LAYER) && covers(second, 2 * LAYER), "{first:?} {second:?}");
        assert!(step.duration() > first.duration() + second.duration());
        assert!(
            step.is_replayed() && step.track() == Some("model") && step.args().eq([("batch", "8")])
        );
        let slack = step.start_uncertainty().unwrap_or(LAYER);
        assert!(
            opened - profile.epoch() <= step.start() + slack
                && end(step) <= done - profile.epoch() + slack
        );
    }
    assert!(steps.is_sorted_by_key(|step| step.id()) && profile.running().is_empty());
    Ok(())
}

#[test]
fn waiting_for_a_captured_scope_makes_an_edge_and_the_host_cannot() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let (main, side) = (profiler.track("main", &gpu.a)?, profiler.track("side", &gpu.b)?);
    let (outside, mut captured) = (main.scope("outside")?.end()?, None);
    let graph = Graph::capture(&gpu.a, || {
        let (_whole, scope) = (main.scope("whole")?, main.scope("first")?);
        gpu.kernels.spin(&gpu.a, SHORT)?;
        let first = captured.insert(scope.end()?);
        for answer in [first.wait(), first.is_complete().map(drop), block_on(&*first)] {
            assert_fails(answer, ErrorKind::CapturedEvent, "capture");
        }
        assert_fails(main.wait_for(&outside), ErrorKind::Capturing, "captured");
        side.wait_for(first)?;
        let scope = side.scope("forked")?;
        gpu.kernels.spin(&gpu.b, SHORT)?;
        main.wait_for(&scope.end()?)?;
        main.scope("joined").map(drop)
    })?;
    let captured = captured.unwrap();
    assert_fails(captured.wait(), ErrorKind::CapturedEvent, "capture");
    assert_fails(side.wait_for(&captured), ErrorKind::CapturedEvent, "has ended");
    replay(&graph, &gpu.a, 2)?;

    let profile = finished(&profiler);
    for run in 0..2 {
        let order = ["first", "forked", "joined"].map(|name| named(&profile, name)[run]);
        assert_eq!(order.map(Span::track), [Some("main"), Some("side"), Some("main")]);
        assert!(covers(named(&profile, "whole")[run], 2 * SHORT));
        // A starved simulator writes its log long after the times in it, which misplaces starts.
        for pair in order.windows(2).filter(|_| !support::is_simulated()) {
            let slack: Duration =
                pair.iter().map(|span| span.start_uncertainty().unwrap_or(LAYER)).sum();
            assert!(end(pair[0]) <= pair[1].start() + slack, "{pair:?}");
        }
    }
    #[cfg(feature = "trace")]
    assert_eq!(events(&trace_of(&profile)).filter(|event| event["ph"] == "f").count(), 4);
    Ok(())
}

#[test]
fn copies_of_a_graph_that_overlap_each_give_their_own_spans_and_no_stall() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let length = 2 * SHORT;
    let [one, other] = two_copies(&gpu.a, || {
        let _step = track.scope("step")?;
        track.scope("layer").and_then(|_layer| gpu.kernels.spin(&gpu.a, length))
    })?;
    let (sender, stalls) = std::sync::mpsc::channel();
    let _watch = profiler.on_stall(60 * SHORT, move |stall| _ = sender.send(stall.to_string()))?;
    // Each copy starts while the other is halfway through, so the scope is never empty.
    gpu.kernels.spin(&gpu.b, SHORT)?;
    (0..60).try_for_each(|_| one.launch(&gpu.a).and(other.launch(&gpu.b)))?;
    wait_all([gpu.a.mark()?, gpu.b.mark()?])?;

    let profile = profiler.drain()?;
    let [steps, layers] = ["step", "layer"].map(|name| named(&profile, name));
    assert_eq!((steps.len(), layers.len(), profile.dropped()), (120, 120, 0));
    for layer in layers {
        let step = steps.iter().find(|step| Some(step.id()) == layer.parent()).unwrap();
        assert!(covers(layer, length) && step.duration() - layer.duration() < SHORT / 2);
    }
    assert_eq!(stalls.try_recv().ok(), None);
    Ok(())
}

#[test]
fn an_empty_scope_reads_nearly_nothing_and_lies_inside_its_parent() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let graph = Graph::capture(&gpu.a, || {
        let _outer = track.scope("outer")?;
        track.scope("empty").map(drop)
    })?;
    replay(&graph, &gpu.a, 300)?;
    let profile = finished(&profiler);
    for (outer, empty) in named(&profile, "outer").into_iter().zip(named(&profile, "empty")) {
        assert!(outer.start() <= empty.start() && end(empty) <= end(outer), "{outer:?} {empty:?}");
    }
    let empty = profile.summary().iter().find(|row| row.name() == "empty").unwrap();
    assert!(
        empty.count() == 300 && empty.percentile(50.0) < Duration::from_nanos(300),
        "{profile}"
    );
    Ok(())
}

#[test]
fn scopes_on_a_forked_stream_must_end_before_it_is_joined() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let side = profiler.track("side", &gpu.b)?;
    let capture = |ends_in_time: bool| {
        Graph::capture(&gpu.a, || {
            gpu.b.wait_stream(&gpu.a)?;
            let mut scopes = vec![side.scope("outer")?, side.scope("inner")?];
            gpu.kernels.spin(&gpu.b, LAYER)?;
            if ends_in_time {
                scopes.drain(..).rev().for_each(drop);
            }
            gpu.a.wait_stream(&gpu.b)
        })
    };
    let unjoined = ErrorCode::Driver(sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED.0);
    assert_eq!(capture(false).err().and_then(|error| error.code()), Some(unjoined));
    let graph = capture(true)?;
    replay(&graph, &gpu.a, 3)?;
    let profile = finished(&profiler);
    assert_eq!((profile.spans().len(), profile.dropped()), (6, 0));
    assert!(profile.spans().iter().all(|span| covers(span, LAYER)));
    Ok(())
}

#[test]
fn a_scope_left_open_by_its_capture_does_not_spoil_the_next_in_its_slot() -> Outcome {
    isolated(&[], || {
        let (gpu, profiler) = (capturing_gpu(), Profiler::new());
        let (track, mut open) = (profiler.track("a", &gpu.a)?, None);
        let unended = Graph::capture(&gpu.a, || track.scope("open").map(|it| open = Some(it)))?;
        drop(open);
        replay(&unended, &gpu.a, 1)?;
        profiler.drain()?;
        for _ in 0..66 {
            replay(&empty_scopes(&track, "later", 1000)?, &gpu.a, 1)?;
            let new = profiler.drain()?;
            assert_eq!((new.spans().len(), new.dropped(), new.running().len()), (1000, 0, 0));
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU with programmatic dependent launch"]
fn a_kernel_that_starts_early_still_sees_the_work_before_a_scope() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let (early, word) = (support::EarlyKernel::load(&gpu.ctx)?, Word::new(&gpu.ctx)?);
    let graph = Graph::capture(&gpu.a, || {
        (0..50).try_for_each(|_| {
            let _scope = track.scope("increment")?;
            early.increment(&gpu.a, &word, Duration::ZERO, Duration::from_micros(20))
        })
    })?;
    replay(&graph, &gpu.a, 10)?;
    assert_eq!((word.get(), finished(&profiler).spans().len()), (500, 500));
    Ok(())
}

#[test]
fn a_graph_outlives_its_profiler_and_stays_out_of_the_next_ones() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let old = empty_scopes(&Profiler::new().track("old", &gpu.a)?, "old", 10)?;
    replay(&old, &gpu.a, 10)?;
    let new = empty_scopes(&profiler.track("new", &gpu.a)?, "new", 1)?;
    replay(&old, &gpu.a, 10).and(replay(&new, &gpu.a, 3))?;
    let profile = finished(&profiler);
    assert_eq!((named(&profile, "new").len(), profile.spans().len(), profile.dropped()), (3, 3, 0));
    Ok(())
}

#[test]
fn a_scope_that_crosses_the_edge_of_a_capture_is_dropped_and_harms_nothing() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let (before, mut inside) = (track.scope("before")?, None);
    let graph = Graph::capture(&gpu.a, || {
        assert_fails(before.end(), ErrorKind::Capturing, "captured");
        inside = Some(track.scope("inside")?);
        track.scope("whole").map(drop)
    })?;
    assert_fails(inside.unwrap().end(), ErrorKind::NotCapturing, "end the scope first");
    replay(&graph, &gpu.a, 3)?;
    let profile = finished(&profiler);
    assert_eq!((profile.spans().len(), profile.dropped(), profile.running().len()), (3, 2, 0));
    Ok(())
}

#[test]
fn scopes_are_captured_while_off_and_only_replays_while_on_count() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    profiler.set_enabled(false);
    let graph = empty_scopes(&track, "layer", 1)?;
    for (enabled, replays) in
        [(false, 1), (true, 2), (false, 4), (true, 8), (true, 16), (false, 32)]
    {
        profiler.set_enabled(enabled);
        replay(&graph, &gpu.a, replays)?;
    }
    let profile = finished(&profiler);
    assert_eq!((profile.spans().len(), profile.dropped()), (2 + 8 + 16, 0));
    Ok(())
}

#[test]
fn a_log_that_is_read_in_time_wraps_without_a_loss() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::with_capacity(usize::MAX));
    let graph = empty_scopes(&profiler.track("a", &gpu.a)?, "layer", 100)?;
    (0..140).try_for_each(|_| replay(&graph, &gpu.a, 5).and(profiler.collect()))?;
    let profile = finished(&profiler);
    assert_eq!((profile.spans().len(), profile.dropped()), (70_000, 0));
    Ok(())
}

#[test]
fn capturing_for_ever_forgets_only_scopes_that_do_not_run() -> Outcome {
    isolated(&[], || {
        let (gpu, profiler) = (capturing_gpu(), Profiler::new());
        let track = profiler.track("a", &gpu.a)?;
        let (in_use, idle) = (empty_scopes(&track, "in use", 1)?, empty_scopes(&track, "idle", 1)?);
        for _ in 0..66 {
            empty_scopes(&track, "never run", 1000).and(replay(&in_use, &gpu.a, 1))?;
        }
        replay(&empty_scopes(&track, "new", 1)?, &gpu.a, 2).and(replay(&idle, &gpu.a, 3))?;
        let profile = finished(&profiler);
        let counts = ["in use", "new"].map(|name| named(&profile, name).len());
        assert_eq!((counts, profile.spans().len(), profile.dropped()), ([66, 2], 68, 3));
        Ok(())
    })
}

#[test]
fn a_scope_shares_the_kernel_of_the_end_before_it_unless_work_lies_between() -> Outcome {
    let (gpu, profiler) = (capturing_gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let layer = |name| track.scope(name).and_then(|_scope| gpu.kernels.spin(&gpu.a, LAYER));
    let mut nodes = 0;
    let graph = Graph::capture(&gpu.a, || {
        layer("first")?;
        track.scope("outer").and_then(|_outer| layer("inner").and(layer("next")))?;
        gpu.kernels.spin(&gpu.a, 50 * LAYER)?;
        layer("after other work")?;
        gpu.b.wait_stream(&gpu.a)?;
        gpu.kernels.spin(&gpu.b, 50 * LAYER)?;
        gpu.a.wait_stream(&gpu.b)?;
        layer("after a join")?;
        let (mut status, mut graph) =
            (CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE, null_mut());
        let (stream, id, last, count) = (gpu.a.as_raw(), null_mut(), null_mut(), null_mut());
        // SAFETY: the stream is capturing, and each pointer is to a local or is optional.
        unsafe {
            cuda!(cuStreamGetCaptureInfo(stream, &mut status, id, &mut graph, last, count))?;
            cuda!(cuGraphGetNodes(graph, null_mut(), &mut nodes))
        }
    })?;
    let (spins, ends, own_starts) = (7, 6, 3);
    assert_eq!(nodes, spins + ends + own_starts);

    replay(&graph, &gpu.a, 5)?;
    let profile = finished(&profiler);
    assert_eq!((profile.spans().len(), profile.dropped()), (30, 0));
    for name in ["first", "inner", "next", "after other work", "after a join"] {
        let shortest = named(&profile, name).into_iter().min_by_key(|it| it.duration()).unwrap();
        assert!(covers(shortest, LAYER) && shortest.duration() < 25 * LAYER, "{shortest:?}");
    }
    for run in 0..5 {
        let spans = ["first", "outer", "inner", "next"].map(|name| named(&profile, name)[run]);
        let outer = Some(spans[1].id());
        assert_eq!(spans.map(Span::parent), [None, None, outer, outer]);
        assert!(end(spans[2]) <= spans[3].start() && end(spans[3]) <= end(spans[1]));
    }
    Ok(())
}
