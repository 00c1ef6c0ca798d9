//! Work behind a gate that expired.

use crate::*;
use std::sync::{Arc, mpsc};

#[track_caller]
fn assert_broken<T: std::fmt::Debug>(result: Result<T, Error>) {
    assert_fails(result, ErrorKind::GateExpired, "clear_broken_waits");
}

fn finish_work(stream: impl AsStream) -> Result<(), Error> {
    stream.mark()?.wait_timeout(LONG)
}

#[test]
fn every_wait_for_later_work_fails_until_the_stream_is_cleared() -> Outcome {
    let gpu = gpu();
    let (stream, event) = (Stream::non_blocking(&gpu.ctx)?, Event::new(&gpu.ctx)?);
    let (before, _gate) = (stream.mark_timed()?, stream.hold(SHORT)?);
    let (marker, timing, (sender, calls)) =
        (stream.mark_timed()?, stream.time(|| ())?.1, mpsc::channel());
    event.record(&stream)?;
    marker.on_complete(move |result| sender.send(result).unwrap())?;
    assert_broken(block_on(&event));
    assert_broken(calls.recv_timeout(LONG)?);
    assert_broken(marker.wait());
    assert_broken(marker.is_complete());
    assert_broken(marker.elapsed_since(&before));
    assert_broken(block_on(timing));
    assert_broken(event.synchronize());
    assert_broken(event.is_complete());
    assert_broken(event.elapsed_since(&event));
    assert_broken(finish_work(&stream));
    // SAFETY: the stream is alive.
    assert_broken(finish_work(unsafe { BorrowedStream::from_raw(&gpu.ctx, stream.as_raw()) }));
    let shareable =
        Event::with_flags(&gpu.ctx, EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING)?;
    assert_broken(shareable.record(&stream));
    before.wait().and(finish_work(&gpu.b))?;

    stream.clear_broken_waits()?;
    assert_broken(marker.wait());
    assert_broken(event.wait());
    event.record(&stream)?;
    Ok(event.wait().and(event.synchronize()).and(finish_work(&stream))?)
}

#[test]
fn a_stream_that_waits_for_such_work_fails_too_and_is_cleared_by_itself() -> Outcome {
    let gpu = gpu();
    let [first, second, third] = [(); 3].map(|()| Stream::non_blocking(&gpu.ctx).unwrap());
    let (event, _gate) = (Event::new(&gpu.ctx)?, first.hold(SHORT)?);
    second.wait_stream(&first)?;
    event.record(&second)?;
    third.wait_event(&event)?;
    for stream in [&first, &second, &third] {
        assert_broken(finish_work(stream));
        stream.clear_broken_waits()?;
        finish_work(stream)?;
    }
    Ok(())
}

#[test]
fn the_default_stream_and_the_whole_context_pass_it_on() -> Outcome {
    isolated(&[], || {
        let gpu = gpu();
        let (default, apart) = (gpu.ctx.default_stream(), Stream::non_blocking(&gpu.ctx)?);
        for (held, follower) in [(gpu.a.as_stream(), default), (default, gpu.a.as_stream())] {
            let gate = held.hold(Duration::ZERO)?;
            eventually(|| gate.has_expired());
            assert_broken(finish_work(follower));
            finish_work(&apart)?;
            held.clear_broken_waits()?;
            finish_work(follower)?;
        }
        let (everything, _gate) = (Event::new(&gpu.ctx)?, apart.hold(SHORT)?);
        assert_broken(finish_work(&apart));
        match gpu.ctx.record_event(&everything) {
            Err(error) if error.kind() == ErrorKind::DriverTooOld => return Ok(()),
            recorded => recorded?,
        }
        assert_broken(everything.wait());
        gpu.ctx.wait_event(&everything)?;
        assert_broken(finish_work(&gpu.b));

        apart.clear_broken_waits()?;
        let gate = Stream::non_blocking(&gpu.ctx)?.hold(SHORT)?;
        eventually(|| gate.has_expired());
        apart.clear_broken_waits()?;
        gpu.ctx.record_event(&everything)?;
        assert_broken(everything.wait());
        finish_work(default)?;
        default.clear_broken_waits()?;
        gpu.ctx.record_event(&everything)?;
        Ok(everything.wait()?)
    })
}

#[test]
fn a_wait_that_begins_after_a_clear_succeeds_beside_an_older_one_that_fails() -> Outcome {
    let gpu = gpu();
    let (stream, event) = (Stream::non_blocking(&gpu.ctx)?, Event::new(&gpu.ctx)?);
    let (expiring, gate) = (stream.hold(Duration::ZERO)?, stream.hold(LONG)?);
    eventually(|| expiring.has_expired());
    event.record(&stream)?;
    let older = (&event).into_future();
    stream.clear_broken_waits()?;
    event.record(&stream)?;
    let newer = (&event).into_future();
    gate.open()?;
    assert_broken(block_on(older));
    Ok(block_on(newer)?)
}

#[test]
fn the_error_waits_for_the_work_and_kept_values_are_still_dropped() -> Outcome {
    let gpu = gpu();
    let (stream, kept) = (Stream::non_blocking(&gpu.ctx)?, Arc::new(()));
    let (expiring, gate) = (stream.hold(Duration::ZERO)?, stream.hold(LONG)?);
    eventually(|| expiring.has_expired());
    stream.keep_alive(kept.clone())?;
    let ((), work) = stream.protect(kept.clone(), |_| Ok::<_, Error>(()))?;
    assert!(timed_out(work.wait_timeout(SHORT)) && Arc::strong_count(&kept) == 3);
    gate.open()?;
    assert_broken(work.wait_take());
    eventually(|| Arc::strong_count(&kept) == 1);
    Ok(stream.clear_broken_waits()?)
}

#[test]
fn a_break_passes_through_the_legacy_stream_to_other_blocking_ones() -> Outcome {
    let gpu = gpu();
    let (first, second) = (Stream::new(&gpu.ctx)?, Stream::new(&gpu.ctx)?);
    let _gate = first.hold(SHORT)?;
    assert_broken(finish_work(gpu.ctx.default_stream()));
    let outcome = finish_work(&second);
    first.clear_broken_waits()?;
    assert_broken(outcome);
    Ok(finish_work(&second)?)
}

#[test]
fn the_legacy_stream_still_stands_behind_a_blocking_stream_that_was_dropped() -> Outcome {
    let (gpu, mut gates) = (gpu(), Vec::new());
    for _ in 0..3 {
        gates.push(Stream::new(&gpu.ctx)?.hold(SHORT)?);
    }
    let legacy = gpu.ctx.default_stream();
    let outcome = finish_work(legacy);
    legacy.clear_broken_waits()?;
    assert_broken(outcome);
    Ok(finish_work(legacy)?)
}

#[test]
fn a_wait_that_is_pending_at_a_clear_can_still_break_a_follower() -> Outcome {
    let gpu = gpu();
    let [held, follower] = [(); 2].map(|()| Stream::non_blocking(&gpu.ctx).unwrap());
    // The second gate must outlast the clear, so its limit grows until it does.
    for limit in (2..).map(|power| SHORT * (1 << power)) {
        let (first, second) = (held.hold(Duration::ZERO)?, held.hold(limit)?);
        follower.wait_stream(&held)?;
        eventually(|| first.has_expired());
        follower.clear_broken_waits()?;
        if !second.has_expired() {
            assert_broken(finish_work(&follower));
            break;
        }
    }
    follower.clear_broken_waits()?;
    Ok(finish_work(&follower)?)
}
