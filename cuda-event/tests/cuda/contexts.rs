//! Several contexts, whole contexts, and threads that have none.

use crate::*;

fn current() -> usize {
    let mut raw = std::ptr::null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { cuda!(cuCtxGetCurrent(&mut raw)) }.unwrap();
    raw.addr()
}

fn exchange_capture_mode(mut mode: sys::CUstreamCaptureMode) -> sys::CUstreamCaptureMode {
    // SAFETY: the pointer is to a local.
    unsafe { cuda!(cuThreadExchangeStreamCaptureMode(&mut mode)) }.unwrap();
    mode
}

fn use_everything(ctx: &Context) -> Outcome {
    let (owned, per_thread) = (Stream::new(ctx)?, ctx.per_thread_stream());
    for stream in [owned.as_stream(), ctx.default_stream(), per_thread.as_stream()] {
        let event = Event::new(ctx)?;
        stream.set_wait_policy(WaitPolicy::Adaptive)?;
        event.record(stream)?;
        stream.wait_event(&event)?;
        stream.hold(LONG)?.open()?;
        stream.wait_stream(&owned)?;
        stream.time(|| ())?.1.wait_elapsed()?;
        event.synchronize()?;
        event.elapsed_since(&event)?;
    }
    Ok(())
}

#[test]
fn a_new_thread_needs_no_set_up_and_is_left_as_it_was() -> Outcome {
    let gpu = gpu();
    let thread_local = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    exchange_capture_mode(thread_local);
    assert_eq!(current(), 0);
    use_everything(&gpu.ctx)?;
    // SAFETY: the stream outlives the borrow.
    assert!(is_free(unsafe { BorrowedStream::from_raw(&gpu.ctx, gpu.a.as_raw()) }));
    assert_eq!(Context::current()?, gpu.ctx);
    assert_eq!((current(), exchange_capture_mode(thread_local)), (0, thread_local));
    Ok(())
}

#[test]
fn another_current_context_is_left_current() -> Outcome {
    let gpu = gpu();
    with_second_context(|other| {
        support::inside(other, || {
            use_everything(&gpu.ctx).unwrap();
            assert_fails(Context::current(), ErrorKind::WrongContext, "Context::from_raw");
            assert_eq!(current(), other.as_raw().addr());
            Ok(())
        })?;
        Ok(())
    })
}

#[test]
fn waits_cross_contexts_and_records_do_not() -> Outcome {
    let gpu = gpu();
    with_second_context(|other| {
        let (theirs, event, foreign) =
            (Stream::new(other)?, Event::new(&gpu.ctx)?, Event::new(other)?);
        assert_ne!(other, &gpu.ctx);
        assert_fails(event.record(&theirs), ErrorKind::WrongContext, "create it with the stream's");
        assert!(is_free(&theirs));
        let gate = gpu.a.hold(LONG)?;
        event.record(&gpu.a)?;
        theirs.wait_event(&event)?;
        assert!(is_stuck(&theirs));
        gate.open()?;
        foreign.record(&theirs)?;
        foreign.synchronize()?;
        assert_fails(foreign.elapsed_since(&event), ErrorKind::WrongContext, "different contexts");
        let elapsed = theirs.mark_timed()?.elapsed_since(&gpu.a.mark_timed()?);
        assert_fails(elapsed, ErrorKind::WrongContext, "different contexts");
        Ok(())
    })
}

fn assert_only_records_in_streams_are_timed(gpu: &Gpu) -> Outcome {
    let (start, end) = (Event::new(&gpu.ctx)?, Event::new(&gpu.ctx)?);
    start.record(&gpu.a)?;
    gpu.ctx.record_event(&end)?;
    end.wait()?;
    assert_fails(end.elapsed_since(&start), ErrorKind::Untimed, "whole context");
    assert_fails(start.elapsed_ms_since(&end), ErrorKind::Untimed, "whole context");
    end.record(&gpu.a)?;
    end.wait()?;
    assert!(end.elapsed_since(&start)? < LONG);
    Ok(())
}

#[test]
fn a_whole_context_is_recorded_and_waits_if_the_driver_can() -> Outcome {
    let gpu = gpu();
    let (event, apart, mut version) = (Event::new(&gpu.ctx)?, Stream::non_blocking(&gpu.ctx)?, 0);
    // SAFETY: the pointer is to a local.
    unsafe { cuda!(cuDriverGetVersion(&mut version)) }?;
    if version < 12_050 {
        assert_fails(
            gpu.ctx.record_event(&event),
            ErrorKind::DriverTooOld,
            "has no cuCtxRecordEvent",
        );
        assert_fails(gpu.ctx.wait_event(&event), ErrorKind::DriverTooOld, "install a newer");
        return Ok(());
    }
    assert_only_records_in_streams_are_timed(&gpu)?;
    with_second_context(|other| {
        let theirs = Stream::non_blocking(other)?;
        assert!(is_free(&theirs));
        let gate = apart.hold(LONG)?;
        gpu.ctx.record_event(&event)?;
        other.wait_event(&event)?;
        assert!(!event.is_complete()? && is_stuck(&theirs));
        gate.open()?;
        assert!(is_free(&theirs) && event.is_complete()?);
        Ok(())
    })
}

#[test]
fn objects_keep_their_context_alive_and_a_new_one_starts_clean() -> Outcome {
    isolated(&[], || {
        for _ in 0..3 {
            let (marker, event) = {
                let ctx = Context::primary(0)?;
                use_everything(&ctx)?;
                (Stream::new(&ctx)?.mark()?, Event::new(&ctx)?)
            };
            marker.wait_timeout(LONG)?;
            assert!(event.is_complete()?);
        }
        Ok(())
    })
}

#[test]
fn a_per_thread_stream_is_refused_on_another_thread() {
    let gpu = gpu();
    let ours = gpu.ctx.per_thread_stream();
    let escaped = ours.as_stream();
    let there = || [escaped.mark().map(drop), escaped.hold(LONG).map(drop)];
    for result in std::thread::scope(|scope| scope.spawn(there).join().unwrap()) {
        assert_fails(result, ErrorKind::InvalidArgument, "use a Stream");
    }
}

#[test]
fn an_owner_is_held_until_the_last_use() -> Outcome {
    let (gpu, owner) = (gpu(), std::sync::Arc::new(()));
    // SAFETY: the primary context is held for the whole run.
    let marker = unsafe { Context::from_raw_with_owner(gpu.ctx.as_raw(), owner.clone()) }?
        .default_stream()
        .mark()?;
    assert_eq!(std::sync::Arc::strong_count(&owner), 2);
    block_on(marker)?;
    assert_eq!(std::sync::Arc::strong_count(&owner), 1);
    Ok(())
}

#[test]
fn an_owner_that_binds_its_context_when_dropped_leaves_ours_current() -> Outcome {
    struct Binds(Context);
    impl Drop for Binds {
        fn drop(&mut self) {
            support::make_current(&self.0).unwrap();
        }
    }
    let gpu = gpu();
    let current_after_last_drop = || {
        // SAFETY: the owner holds the context.
        let ctx = unsafe { Context::from_raw_with_owner(gpu.ctx.as_raw(), Binds(gpu.ctx.clone())) };
        drop(ctx.and_then(|ctx| ctx.default_stream().mark())?);
        Ok(current())
    };
    assert_eq!(current_after_last_drop()?, 0);
    with_second_context(|other| {
        assert_eq!(support::inside(other, current_after_last_drop)?, other.as_raw().addr());
        Ok(())
    })
}

#[test]
fn gates_in_contexts_that_come_and_go_leave_memory_flat() -> Outcome {
    isolated(&[], || {
        let gpu = gpu();
        let (gate, marker) = held(&gpu.a);
        gate.open()?;
        marker.wait()?;
        let bytes_after = |rounds| -> Outcome<isize> {
            for _ in 0..rounds {
                with_second_context(|other| {
                    let stream = Stream::new(other)?;
                    stream.hold(LONG)?.open()?;
                    Ok(stream.mark()?.wait()?)
                })?;
            }
            Ok(heap::live_bytes())
        };
        let (before, after) = (bytes_after(2)?, bytes_after(6)?);
        assert!(after - before < 16 << 10, "from {before} to {after} bytes");
        // The memory of a context that is still alive was kept.
        let (_gate, marker) = held(&gpu.a);
        assert!(timed_out(marker.wait_timeout(SHORT)));
        Ok(())
    })
}

#[test]
fn a_raw_streams_context_is_found_and_holds_its_owner_unless_it_is_primary() -> Outcome {
    isolated(&[], || {
        let (gpu, owner) = (gpu(), std::sync::Arc::new(()));
        // SAFETY: each stream and context outlives the use of the result.
        let find = |raw| unsafe { Context::of_stream(raw, owner.clone()) };
        assert_eq!(find(gpu.a.as_raw())?, gpu.ctx);
        assert_eq!(Context::current_device()?, None);
        assert_fails(find(std::ptr::null_mut()), ErrorKind::InvalidArgument, "none current");
        with_second_context(|second| {
            let found = find(Stream::new(second)?.as_raw())?;
            assert_eq!((&found, std::sync::Arc::strong_count(&owner)), (second, 2));
            support::inside(second, || {
                assert_eq!(Context::current_device()?, Some(0));
                find(sys::CU_STREAM_LEGACY).map(|current| assert_eq!(&current, second))
            })?;
            Ok(())
        })
    })
}

#[test]
fn what_was_made_before_a_reset_can_be_dropped_after_it() -> Outcome {
    isolated(&[], reset::drop_everything_afterwards)
}
