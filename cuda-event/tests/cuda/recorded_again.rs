//! Waits on an event that is recorded again.

use crate::*;
use std::sync::mpsc::{self, Receiver};
use std::thread;

type Record = fn(&Gpu, &Event) -> Result<(), Error>;

const ELSEWHERE: [Record; 4] = [
    |gpu, event| event.record(&gpu.b),
    |gpu, event| event.as_borrowed().record(&gpu.b),
    |gpu, event| Graph::capture(&gpu.b, || event.record(&gpu.b)).map(drop),
    |gpu, event| gpu.ctx.record_event(event),
];
const WAYS: usize = 6;

/// Runs `test` while the event is waited for in every way. Each wait sends its outcome.
fn while_waited_for(
    event: &Event,
    test: impl FnOnce(&Receiver<Result<(), Error>>) -> Outcome,
) -> Outcome {
    let (sender, outcomes) = mpsc::channel();
    let callback_sender = sender.clone();
    event.on_complete(move |outcome| _ = callback_sender.send(outcome))?;
    let future = event.into_future();
    thread::scope(|scope| {
        scope.spawn(|| sender.send(block_on(future)));
        scope.spawn(|| sender.send(announced().one(event)));
        scope.spawn(|| sender.send(announced().policy(WaitPolicy::Sleep).one(event)));
        scope.spawn(|| sender.send(announced().all([event, event])));
        scope.spawn(|| sender.send(announced().any([event]).map(drop)));
        until_waiting(4);
        assert!(outcomes.try_recv().is_err());
        test(&outcomes)
    })
}

#[test]
fn a_record_elsewhere_fails_the_waits_for_unfinished_work() -> Outcome {
    let gpu = gpu();
    support::make_current(&gpu.ctx)?;
    for record in ELSEWHERE {
        let (event, _gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
        event.record(&gpu.a)?;
        while_waited_for(&event, |outcomes| {
            record(&gpu, &event)?;
            for _ in 0..WAYS {
                assert_fails(outcomes.recv_timeout(LONG)?, ErrorKind::RecordedAgain, "mark()");
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn waits_go_on_after_a_record_in_the_same_stream() -> Outcome {
    let gpu = gpu();
    let (event, gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    while_waited_for(&event, |outcomes| {
        event.record(&gpu.a)?;
        assert!(outcomes.recv_timeout(4 * SHORT).is_err());
        gate.open()?;
        (0..WAYS).try_for_each(|_| Ok(outcomes.recv_timeout(LONG)??))
    })
}

#[test]
fn a_wait_for_finished_work_is_not_delayed_by_a_later_record() -> Outcome {
    let gpu = gpu();
    support::make_current(&gpu.ctx)?;
    for record in ELSEWHERE {
        let (event, gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
        event.record(&gpu.a)?;
        let future = (&event).into_future();
        gate.open()?;
        let _stuck = (event.synchronize()?, gpu.b.hold(LONG)?);
        record(&gpu, &event)?;
        assert!(matches!(poll_once(&mut { future }), std::task::Poll::Ready(Ok(()))));
    }
    Ok(())
}

#[test]
fn a_list_means_the_records_that_it_began_with() -> Outcome {
    let gpu = gpu();
    let (event, other) = (Event::new(&gpu.ctx)?, Stream::new(&gpu.ctx)?);
    let ((gate, first), _stuck) = (held(&gpu.a), gpu.b.hold(LONG)?);
    event.record(&gpu.b)?;
    thread::scope(|scope| {
        let waiter = scope.spawn(|| announced().all([&first as &dyn Completion, &event]));
        until_waiting(1);
        event.record(&other)?;
        gate.open()?;
        assert_fails(waiter.join().unwrap(), ErrorKind::RecordedAgain, "mark()");
        Ok(())
    })
}

#[test]
fn one_handle_for_two_streams_never_ends_a_wait_early() -> Outcome {
    let gpu = gpu();
    let event = Event::new(&gpu.ctx)?;
    let _gate = gpu.ctx.per_thread_stream().hold(LONG)?;
    event.record(gpu.ctx.per_thread_stream())?;
    let future = (&event).into_future();
    let ctx = &gpu.ctx;
    thread::scope(|scope| scope.spawn(|| event.record(ctx.per_thread_stream())).join().unwrap())?;
    assert_fails(block_on(future), ErrorKind::RecordedAgain, "mark()");

    // The driver may give a new stream the handle of one that was destroyed with work pending.
    let destroyed = Stream::new(ctx)?;
    let _gate = destroyed.hold(LONG)?;
    event.record(&destroyed)?;
    let future = Wait::new().timeout(10 * SHORT).one_async(&event);
    drop(destroyed);
    event.record(Stream::new(ctx)?)?;
    let kind = block_on(future).unwrap_err().kind();
    assert!(matches!(kind, ErrorKind::RecordedAgain | ErrorKind::TimedOut), "{kind:?}");
    Ok(())
}

#[test]
fn a_wait_that_begins_later_means_the_new_record() -> Outcome {
    let gpu = gpu();
    let (event, _gate) = (Event::new(&gpu.ctx)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    let earlier = (&event).into_future();
    event.record(&gpu.b)?;
    event.wait_timeout(LONG / 2)?;
    assert_fails(block_on(earlier), ErrorKind::RecordedAgain, "mark()");
    Ok(())
}
