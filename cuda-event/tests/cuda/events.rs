//! The behaviour that NVIDIA documents for events.

use crate::*;

#[test]
fn an_event_is_incomplete_until_earlier_work_finishes() -> Outcome {
    let gpu = gpu();
    let (event, word) = (Event::new(&gpu.ctx)?, Word::new(&gpu.ctx)?);
    let gate = gpu.a.hold(LONG)?;
    gpu.kernels.store(&gpu.a, SHORT, &word, 7)?;
    event.record(&gpu.a)?;
    assert!(!event.is_complete()?);
    drop(gate);
    event.synchronize()?;
    assert_eq!((event.is_complete()?, word.get()), (true, 7));
    Ok(())
}

#[test]
fn a_new_record_replaces_the_old() -> Outcome {
    let gpu = gpu();
    let (event, _gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    event.record(&gpu.b)?;
    event.wait_timeout(LONG / 2)?;
    event.record(&gpu.a)?;
    assert!(!event.is_complete()?);
    Ok(())
}

#[test]
fn a_stream_waits_for_the_latest_record_only() -> Outcome {
    let gpu = gpu();
    let (event, _gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    event.record(&gpu.b)?;
    let waiter = Stream::new(&gpu.ctx)?;
    waiter.wait_event(&event)?;
    event.record(&gpu.a)?;
    assert!(is_free(&waiter));
    Ok(())
}

#[test]
fn a_later_record_or_drop_does_not_change_a_wait() -> Outcome {
    let gpu = gpu();
    let (event, gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    gpu.b.wait_event(&event)?;
    event.record(Stream::new(&gpu.ctx)?)?;
    assert!(is_stuck(&gpu.b));
    drop(event);
    assert!(is_stuck(&gpu.b));
    gate.open()?;
    assert!(is_free(&gpu.b));
    Ok(())
}

#[test]
fn a_never_recorded_event_is_complete_and_holds_nothing() -> Outcome {
    let gpu = gpu();
    let event = Event::new(&gpu.ctx)?;
    assert!(event.is_complete()?);
    event.synchronize()?;
    gpu.a.wait_event(&event)?;
    assert!(is_free(&gpu.a));
    Ok(())
}

#[test]
fn dropping_what_is_pending_returns_at_once() -> Outcome {
    let gpu = gpu();
    let (event, stream) = (Event::new(&gpu.ctx)?, Stream::new(&gpu.ctx)?);
    let (gate, marker) = held(&stream);
    event.record(&stream)?;
    drop((event, marker, stream));
    Ok(gate.open()?)
}

#[test]
fn an_event_on_the_default_stream_follows_blocking_streams_only() -> Outcome {
    let gpu = gpu();
    let (event, apart) = (Event::new(&gpu.ctx)?, Stream::non_blocking(&gpu.ctx)?);
    let (_apart_gate, gate) = (apart.hold(LONG)?, gpu.a.hold(LONG)?);
    event.record(gpu.ctx.default_stream())?;
    assert!(timed_out(event.wait_timeout(SHORT)));
    gate.open()?;
    event.wait_timeout(LONG / 2)?;
    Ok(())
}

#[test]
fn a_wait_on_the_default_stream_holds_blocking_streams_only() -> Outcome {
    let gpu = gpu();
    let (source, apart) = (Stream::non_blocking(&gpu.ctx)?, Stream::non_blocking(&gpu.ctx)?);
    let (gate, marker) = held(&source);
    gpu.ctx.default_stream().wait_event(&marker)?;
    assert!(is_free(&apart));
    assert!(is_stuck(&gpu.a));
    gate.open()?;
    assert!(is_free(&gpu.a));
    Ok(())
}

#[test]
fn each_thread_has_its_own_default_stream() -> Outcome {
    let gpu = gpu();
    let (_gate, marker) = held(gpu.ctx.per_thread_stream());
    let ctx = gpu.ctx.clone();
    let theirs = std::thread::spawn(move || ctx.per_thread_stream().mark()).join().unwrap()?;
    assert_eq!(block_on(wait_any_async([&marker, &theirs]))?, 1);
    Ok(())
}

#[test]
fn sleeping_waits_leave_the_core_idle() -> Outcome {
    let gpu = gpu();
    let event = Event::with_flags(&gpu.ctx, EventFlags::BLOCKING_SYNC)?;
    let waits: [&dyn Fn() -> Result<(), Error>; 3] =
        [&|| event.synchronize(), &|| event.wait(), &|| {
            Wait::new().policy(WaitPolicy::Sleep).one(&event)
        }];
    for wait in waits {
        gpu.kernels.spin(&gpu.a, Duration::from_millis(400))?;
        event.record(&gpu.a)?;
        let before = thread_cpu();
        wait()?;
        assert!(thread_cpu() - before < Duration::from_millis(200));
    }
    Ok(())
}

#[test]
fn elapsed_time_covers_the_work_between() -> Outcome {
    let gpu = gpu();
    let (start, end, began) = (Event::new(&gpu.ctx)?, Event::new(&gpu.ctx)?, Instant::now());
    start.record(&gpu.a)?;
    let first = gpu.a.mark_timed()?;
    gpu.kernels.spin(&gpu.a, SHORT)?;
    let second = gpu.a.mark_timed()?;
    end.record(&gpu.a)?;
    end.synchronize()?;
    let (outer, inner) = (end.elapsed_since(&start)?, second.elapsed_since(&first)?);
    assert!(SHORT <= inner && inner <= outer && outer <= began.elapsed(), "{inner:?} {outer:?}");
    assert_eq!(start.elapsed_ms_since(&end)?, -end.elapsed_ms_since(&start)?);
    assert_eq!(end.elapsed_since(&end)?, Duration::ZERO);
    Ok(())
}

#[test]
fn raw_handles_go_both_ways() -> Outcome {
    let gpu = gpu();
    let (raw_event, raw_stream) =
        (Event::new(&gpu.ctx)?.into_raw(), Stream::new(&gpu.ctx)?.into_raw());
    // SAFETY: we own both handles, and adopt them last.
    let (borrowed, stream, event, _owner) = unsafe {
        (
            BorrowedEvent::from_raw(raw_event),
            BorrowedStream::from_raw(&gpu.ctx, raw_stream),
            Event::from_raw(&gpu.ctx, raw_event),
            Stream::from_raw(&gpu.ctx, raw_stream),
        )
    };
    let gate = stream.hold(LONG)?;
    borrowed.record(stream)?;
    gpu.b.wait_event(borrowed)?;
    assert!(!event.is_complete()? && is_stuck(&gpu.b));
    gate.open()?;
    borrowed.synchronize()?;
    assert_eq!(borrowed.elapsed_since(event.as_borrowed())?, Duration::ZERO);
    Ok(())
}

#[test]
fn a_marker_is_never_overwritten_while_a_clone_holds_it() -> Outcome {
    let gpu = gpu();
    let (_gate, marker) = held(&gpu.a);
    let clone = marker.clone();
    drop(marker);
    for stream in (0..40).map(|_| Stream::new(&gpu.ctx)) {
        assert_ne!(stream?.mark()?.as_raw(), clone.as_raw());
    }
    assert!(!clone.is_complete()?);
    Ok(())
}

#[test]
fn a_reused_event_does_not_remember_completing() -> Outcome {
    let gpu = gpu();
    for _ in 0..3 {
        let gate = gpu.a.hold(LONG)?;
        let markers: Vec<_> = (0..600).map(|_| gpu.a.mark().unwrap()).collect();
        assert!(markers.iter().all(|marker| !marker.is_complete().unwrap()));
        gate.open()?;
        wait_all(&markers)?;
    }
    Ok(())
}

#[test]
fn shared_types_cross_threads_and_unwinding() {
    fn shared<T: Send + Sync + Unpin + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() -> bool
    {
        size_of::<T>() > 0
    }
    assert!(shared::<(
        Context,
        Stream,
        Event,
        Marker,
        TimedMarker,
        Error,
        IpcHandle,
        Timing,
        Profiler
    )>());
}

#[test]
fn events_markers_and_contexts_are_told_apart_by_equality_and_hash() -> Outcome {
    fn distinct<T: Eq + std::hash::Hash>(values: [T; 3]) -> usize {
        std::collections::HashSet::from(values).len()
    }
    let gpu = gpu();
    let (first, second) = (Event::new(&gpu.ctx)?, Event::new(&gpu.ctx)?);
    assert_eq!(distinct([&first, &second, &first]), 2);
    assert_eq!(distinct([&first, &second, &first].map(Event::as_borrowed)), 2);
    let (marker, timed) = (gpu.a.mark()?, gpu.a.mark_timed()?);
    assert_eq!(distinct([marker.clone(), gpu.a.mark()?, marker]), 2);
    assert_eq!(distinct([timed.clone(), gpu.a.mark_timed()?, timed.clone()]), 2);
    assert_eq!(timed.as_raw(), Marker::from(timed).as_raw());
    with_second_context(|other| {
        assert_eq!(distinct([&gpu.ctx, other, &Context::primary(0)?]), 2);
        Ok(())
    })
}

#[test]
fn flags_are_known_unless_the_handle_was_adopted() -> Outcome {
    let gpu = gpu();
    let event = Event::with_flags(&gpu.ctx, EventFlags::BLOCKING_SYNC)?;
    assert_eq!(event.flags(), Some(EventFlags::BLOCKING_SYNC));
    // SAFETY: the handle was given to us.
    assert_eq!(unsafe { Event::from_raw(&gpu.ctx, event.into_raw()) }.flags(), None);
    Ok(())
}

#[test]
fn synchronize_does_not_follow_a_later_record() -> Outcome {
    let gpu = gpu();
    let (event, about_to_wait) = (Event::new(&gpu.ctx)?, std::sync::Barrier::new(2));
    // Nothing shows when the driver's wait has begun, and one that begins after the second record
    // rightly ends at once. A wait that followed later records would end at once on every try.
    eventually(|| {
        let gate = gpu.a.hold(LONG).unwrap();
        event.record(&gpu.a).unwrap();
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| (about_to_wait.wait(), event.synchronize().unwrap()));
            about_to_wait.wait();
            assert!(is_stuck(&gpu.a));
            event.record(&gpu.b).unwrap();
            assert!(is_free(&gpu.b) && is_stuck(&gpu.a));
            let went_on_waiting = !waiter.is_finished();
            gate.open().unwrap();
            went_on_waiting
        })
    });
    Ok(())
}
