//! How many driver calls and handles things take.

use crate::*;
use std::time::Duration;

#[test]
fn event_operations_add_only_the_calls_that_guard_captures() -> Outcome {
    let sim = sim();
    let ctx = Context::primary(0)?;
    let (stream, event) = (Stream::new(&ctx)?, Event::new(&ctx)?);
    // The first record may still look for the gates of an earlier test.
    event.record(&stream)?;
    let operations: [&dyn Fn() -> Result<(), Error>; 5] = [
        &|| event.record(&stream),
        &|| event.is_complete().map(drop),
        &|| event.synchronize(),
        &|| stream.wait_event(&event),
        &|| event.elapsed_since(&event).map(drop),
    ];
    let calls = operations.map(|operation| sim.counted("calls", || operation().unwrap()));
    // A record asks whether the stream is capturing. A question sets the mode, and restores it.
    assert_eq!(calls, [2, 3, 3, 1, 3]);
    Ok(())
}

#[test]
fn a_complete_marker_and_an_opening_gate_call_nothing() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (marker, gate) = (stream.mark()?, stream.hold(LONG)?);
    marker.wait()?;
    assert_eq!(
        sim.counted("calls", || (
            marker.is_complete(),
            marker.wait(),
            block_on(&marker),
            gate.open()
        )),
        0
    );
    Ok(())
}

#[test]
fn markers_are_pooled_up_to_a_bound_and_freed_with_the_context() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    assert_eq!(sim.counted("cuEventCreate", || (0..1000).for_each(|_| drop(stream.mark()))), 1);
    drop((0..3000).map(|_| (stream.mark(), stream.mark_timed())).collect::<Vec<_>>());
    assert_eq!(sim.count("events"), 512 + 2048);
    drop(stream);
    sim.assert_nothing_is_left();
    Ok(())
}

#[test]
fn the_reactor_asks_only_the_oldest_marker_of_each_stream() -> Outcome {
    let sim = sim();
    let ctx = Context::primary(0)?;
    let streams = [Stream::new(&ctx)?, Stream::new(&ctx)?];
    let gates = [streams[0].hold(LONG)?, streams[1].hold(LONG)?];
    let mut futures: Vec<_> =
        (0..10_000).map(|index| streams[index % 2].mark().unwrap().into_future()).collect();
    assert!(futures.iter_mut().all(|future| poll_once(future).is_pending()));
    let began = std::time::Instant::now();
    let queries = sim.counted("cuEventQuery", || std::thread::sleep(10 * SHORT));
    // With such a backlog, a stream is polled at most every 100 µs.
    assert!(u128::from(queries) <= 2 * (began.elapsed().as_micros() / 100 + 1), "{queries}");
    drop(gates);
    Ok(futures.into_iter().try_for_each(block_on)?)
}

#[test]
fn a_graph_keeps_its_events_until_it_is_destroyed() -> Outcome {
    let sim = sim();
    let ctx = Context::primary(0)?;
    let stream = Stream::new(&ctx)?;
    support::make_current(&ctx)?;
    let graph = support::Graph::capture(&stream, || record_external(&Event::new(&ctx)?, &stream))?;
    graph.launch(&stream)?;
    assert_eq!(sim.count("events"), 1);
    drop(graph);
    eventually(|| sim.count("events") == 0);
    Ok(())
}

#[test]
fn the_profiler_holds_a_bounded_number_of_events() -> Outcome {
    let (sim, profiler) = (sim(), Profiler::new());
    let track = profiler.track("a", Stream::new(&Context::primary(0)?)?)?;
    let gate = track.timeline().hold(Duration::MAX)?;
    (0..66_000).try_for_each(|_| track.scope("stuck").map(drop))?;
    assert!(sim.count("events") < 2 * 65_536 + 2000);
    gate.open()?;
    profiler.wait_for_stream_scopes(LONG)?;
    let profile = profiler.snapshot()?;
    assert_eq!((profile.spans().len(), profile.dropped()), (65_536, 464));
    Ok(())
}

#[test]
fn a_cancelled_future_leaves_the_reactor_nothing_of_its_context() -> Outcome {
    let sim = sim();
    for round in 0..500 {
        let ctx = Context::primary(0)?;
        let (stream, event) = (Stream::new(&ctx)?, Event::new(&ctx)?);
        let (gate, marker) = (stream.hold(LONG)?, stream.mark()?);
        event.record(&stream)?;
        let list: [&dyn Completion; 2] = [&marker, &event];
        let mut future = Wait::new().policy(WaitPolicy::Spin).any_async(list);
        assert!(poll_once(&mut future).is_pending());
        std::thread::sleep(Duration::from_micros(round % 50));
        drop((future, marker, event, gate, stream, ctx));
        assert_eq!((sim.count("events"), sim.count("retains")), (0, 0));
    }
    Ok(())
}

#[test]
fn markers_dropped_while_their_stream_is_leave_nothing() -> Outcome {
    let sim = sim();
    for _ in 0..500 {
        let stream = Stream::new(&Context::primary(0)?)?;
        let markers = [stream.mark()?, stream.mark()?];
        let other = std::thread::spawn(|| drop(markers));
        drop((stream.mark()?, stream));
        other.join().unwrap();
        sim.assert_nothing_is_left();
    }
    Ok(())
}

#[test]
fn refusing_another_current_context_does_not_start_the_primary_one() -> Outcome {
    let (sim, mut raw) = (sim(), std::ptr::null_mut());
    // SAFETY: the pointer is to a local.
    unsafe { support::cuda!(cuCtxCreate(&mut raw, 0, 0)) }?;
    let refuse = || assert_fails(Context::current(), ErrorKind::WrongContext, "from_raw");
    assert_eq!(sim.counted("cuDevicePrimaryCtxRetain", refuse), 0);
    // SAFETY: nothing was made from the context.
    Ok(unsafe { support::cuda!(cuCtxDestroy(raw)) }?)
}

#[test]
fn drops_after_a_reset_give_the_driver_no_dead_handle() -> Outcome {
    isolated(&[], || {
        let sim = sim();
        reset::drop_everything_afterwards()?;
        assert_eq!(sim.count("events used after their context"), 0);
        // Only the streams that were made after each reset are destroyed.
        assert_eq!(sim.count("cuStreamDestroy_v2"), 2);
        Ok(())
    })
}
