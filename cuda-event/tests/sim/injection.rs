//! Driver calls that fail.

use crate::*;
use std::sync::{Arc, mpsc};
use std::time::Duration;

const UNKNOWN: u32 = 999;

type Scenario = fn(&Context, &Stream) -> Result<(), Error>;

const SCENARIOS: [Scenario; 7] = [
    |ctx, stream| {
        let event = Event::with_flags(ctx, EventFlags::BLOCKING_SYNC)?;
        event.record(ctx.default_stream())?;
        stream.wait_event(&event)?;
        event.synchronize()?;
        event.elapsed_since(&event)?;
        Event::with_flags(ctx, EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING)?
            .ipc_handle()?;
        Context::current().map(drop)
    },
    |ctx, stream| {
        ctx.per_thread_stream().wait_stream(stream)?;
        stream.time(|| ())?.1.wait_elapsed().map(drop)
    },
    |ctx, stream| {
        let (gate, event, (sender, calls)) =
            (stream.hold(LONG)?, Event::new(ctx)?, mpsc::channel());
        event.record(stream)?;
        stream.mark()?.on_complete(move |result| _ = sender.send(result))?;
        let mut future = event.into_future();
        let early = poll_once(&mut future);
        gate.open()?;
        let awaited =
            if let std::task::Poll::Ready(result) = early { result } else { block_on(future) };
        calls.recv_timeout(LONG).unwrap().and(awaited)
    },
    |ctx, stream| {
        let (other, event) = (Stream::new(ctx)?, Event::new(ctx)?);
        let raw = stream.as_raw();
        // SAFETY: the stream is alive, and its capture is ended below whatever happens.
        unsafe {
            support::cuda!(cuStreamBeginCapture(
                raw,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
            ))
        }?;
        let queued = other.wait_stream(stream).and_then(|()| record_external(&event, &other));
        let queued =
            queued.and_then(|()| event.record(stream)).and_then(|()| stream.wait_stream(&other));
        let mut graph = std::ptr::null_mut();
        // SAFETY: as above. Only one call is ever made to fail, so a second try works.
        unsafe {
            let ended = support::cuda!(cuStreamEndCapture(raw, &mut graph));
            if ended.is_err() {
                sys::cuStreamEndCapture(raw, &mut graph);
            }
            // A failure before the join leaves no graph.
            if !graph.is_null() {
                sys::cuGraphDestroy(graph);
            }
            queued.and(ended)
        }
    },
    |_, stream| {
        Benchmark::new().batch(1).time_limit(Duration::ZERO).run(stream, || Ok(())).map(drop)
    },
    |_, stream| {
        let profiler = Profiler::new();
        let track = profiler.track("a", stream)?;
        track.wait_for(&track.scope("one")?.end()?)?;
        profiler.wait_for_stream_scopes(LONG)?;
        profiler.snapshot().map(drop)
    },
    |_, stream| {
        stream
            .set_wait_policy(WaitPolicy::Spin)
            .and(wait_any([stream.mark()?, stream.mark()?]).map(drop))
    },
];

#[test]
fn each_driver_call_fails_in_turn_without_a_panic_hang_leak_or_double_destroy() {
    let sim = sim();
    for (index, scenario) in SCENARIOS.into_iter().enumerate() {
        let (mut errors, mut reached_the_last_call) = (0, false);
        // Polling makes a varying number of calls, so this stops at the first run that is too short.
        for before in 0..5000 {
            (sim.fail)(before, UNKNOWN);
            let outcome = Context::primary(0).and_then(|ctx| scenario(&ctx, &Stream::new(&ctx)?));
            let unreached = (sim.fail)(0, 0);
            sim.assert_nothing_is_left();
            if let Err(error) = &outcome {
                assert_eq!(
                    error.code(),
                    Some(ErrorCode::Driver(UNKNOWN)),
                    "scenario {index}: {error}"
                );
                errors += 1;
            }
            if unreached {
                assert!(outcome.is_ok(), "scenario {index}");
                reached_the_last_call = true;
                break;
            }
        }
        assert!(reached_the_last_call, "scenario {index} makes more calls than were tried");
        assert!(errors > 10, "scenario {index} met only {errors} errors");
    }
}

#[test]
fn a_kept_value_survives_a_failed_query_and_is_dropped_later() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (gate, kept) = (stream.hold(LONG)?, Arc::new(()));
    stream.keep_alive(kept.clone())?;
    let queries = sim.count("cuEventQuery");
    (sim.fail)(1, UNKNOWN);
    eventually(|| sim.count("cuEventQuery") > queries + 3);
    assert_eq!(Arc::strong_count(&kept), 2);
    gate.open()?;
    eventually(|| Arc::strong_count(&kept) == 1);
    Ok(())
}

#[test]
fn if_every_query_fails_a_kept_value_is_leaked_and_the_event_is_not_reused() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (_gate, kept) = (stream.hold(LONG)?, Arc::new(()));
    let failing = sim.set("cuEventQuery", UNKNOWN);
    stream.keep_alive(kept.clone())?;
    eventually(|| sim.count("events") == 0);
    drop(failing);
    let (sender, calls) = mpsc::channel();
    Event::new(stream.context())?.on_complete(move |result| sender.send(result).unwrap())?;
    calls.recv()??;
    assert_eq!(Arc::strong_count(&kept), 2);
    Ok(())
}

#[test]
fn running_out_of_events_is_an_error() -> Outcome {
    let sim = sim();
    let ctx = Context::primary(0)?;
    (sim.fail)(2, sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY.0);
    assert_fails(Event::new(&ctx), ErrorKind::OutOfMemory, "reuse events");
    Ok(())
}

#[test]
fn a_protected_value_is_handed_back_if_its_marker_cannot_be_made() -> Outcome {
    let sim = sim();
    let (stream, kept) = (Stream::new(&Context::primary(0)?)?, Arc::new(()));
    for closure_fails in [false, true] {
        let _failing = sim.set("cuEventRecord", UNKNOWN);
        let outcome = stream.protect(kept.clone(), |_| {
            if closure_fails { wait_any(Vec::<Marker>::new()).map(drop) } else { Ok(()) }
        });
        assert_eq!(Arc::strong_count(&kept), 2);
        assert!(outcome.unwrap_err().take_value::<Arc<()>>().is_some());
    }
    assert_eq!(Arc::strong_count(&kept), 1);
    Ok(())
}

#[test]
fn a_refused_stream_wait_leaves_the_counter_running() -> Outcome {
    use std::io::Read;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::net::UnixStream;
    if is_child() {
        let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        let _writer = CounterWriter::offer(&Context::primary(0)?, &socket)?;
        return Ok(socket.read(&mut [0]).map(drop)?);
    }
    let (sim, (socket, theirs)) = (sim(), UnixStream::pair()?);
    let mut writer = this_test().stdin(OwnedFd::from(theirs)).spawn()?;
    let ctx = Context::primary(0)?;
    let (reader, stream) = (CounterReader::accept(&ctx, &socket)?, Stream::new(&ctx)?);
    let _refusal = sim.set("cuStreamBatchMemOp_v2", sys::CUresult::CUDA_ERROR_NOT_SUPPORTED.0);
    assert_fails(reader.stream_wait(&stream, 1, 60 * SHORT), ErrorKind::Unsupported, "BatchMemOp");
    assert!(timed_out(reader.reaching(1).wait_timeout(120 * SHORT)));
    drop(socket);
    assert!(writer.wait()?.success());
    Ok(())
}
