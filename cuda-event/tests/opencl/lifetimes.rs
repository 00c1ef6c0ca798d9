//! Contexts, queues and events can be dropped in any order.

use crate::*;
use cuda_event::{Benchmark, Method, Profiler, Timeline};
use std::time::Duration;

/// A context that another library owns.
fn foreign_context() -> opencl3::context::Context {
    let device = opencl3_device(&Context::first_available().unwrap());
    opencl3::context::Context::from_device(&device).unwrap()
}

#[test]
fn an_event_outlives_its_queue_and_context() -> Outcome {
    let context = Context::first_available()?;
    let raw = context.as_raw();
    let lets_it_go = platform_name(&context) == "Intel(R) OpenCL";
    let marker = Queue::with_flags(&context, QueueFlags::PROFILING)?.marker(&[])?;
    drop(context);
    marker.wait()?;
    // It would take the address of a context that had been freed.
    let other = Context::first_available()?;
    if lets_it_go {
        assert_fails(marker.context(), ErrorKind::ContextDestroyed, "keep a Context");
    } else {
        let context = marker.context()?;
        assert!(context.as_raw() == raw && context != other);
        Queue::new(&context)?.marker(std::slice::from_ref(&marker))?.wait()?;
    }
    assert!(marker.timestamps()?.ended > 0);
    let refused = Queue::new(&other)?.marker(&[marker]);
    assert_fails(refused, ErrorKind::WrongContext, "another context");
    Ok(())
}

#[test]
fn a_queue_keeps_its_context() -> Outcome {
    let context = Context::first_available()?;
    let raw = context.as_raw();
    let queue = Queue::with_flags(&context, QueueFlags::PROFILING)?;
    drop(context);
    assert_eq!([queue.context()?.as_raw(), queue.marker(&[])?.context()?.as_raw()], [raw; 2]);

    // The benchmark makes a user event in the queue's context, and the profiler a second queue.
    let work = || fill_after(&queue, &[]).status().map(drop);
    let measured = Benchmark::new().time_limit(Duration::from_millis(50)).run(&queue, work)?;
    assert_eq!(measured.method(), Method::Held);
    let profiler = Profiler::new();
    let track = profiler.track("queue", &queue)?;
    let scope = track.scope("fill")?;
    work()?;
    drop(scope);
    profiler.wait_for_stream_scopes(LONG)?;
    assert_eq!(profiler.snapshot()?.spans().len(), 1);
    assert!(block_on(queue.time(work)?.1)? > Duration::ZERO);
    Ok(())
}

#[test]
fn a_user_event_keeps_its_context() -> Outcome {
    let user = UserEvent::new(&Context::first_available()?)?;
    let marker = Queue::new(&user.event().context()?)?.marker(&[user.event()])?;
    user.complete()?;
    Ok(marker.wait()?)
}

#[test]
fn another_librarys_event_gives_its_context_and_outlives_its_queue() -> Outcome {
    let context = foreign_context();
    let queue = opencl3::command_queue::CommandQueue::create_default(&context, 0)?;
    // SAFETY: the event and its queue are alive.
    let marker = unsafe { Event::retain_raw(queue.enqueue_marker_with_wait_list(&[])?.get()) }?;
    drop(queue);
    assert_eq!(marker.context()?.as_raw(), context.get());
    Ok(marker.wait()?)
}

#[test]
fn a_queue_may_be_dropped_while_it_waits_for_a_user_event() -> Outcome {
    let device = device();
    for fails in [false, true] {
        let queue = Queue::new(&device.context)?;
        let user = UserEvent::new(&device.context)?;
        let before = queue.marker(&[])?;
        let blocked = queue.barrier(&[user.event()])?;
        let in_other_queue = Queue::new(&device.context)?.marker(std::slice::from_ref(&blocked))?;
        drop(queue);
        before.wait_timeout(LONG)?;
        assert!(timed_out(in_other_queue.wait_timeout(SHORT)));
        if fails {
            drop(user);
            for event in [in_other_queue, blocked] {
                assert_fails(event.wait_timeout(LONG), ErrorKind::CommandFailed, "failed");
            }
        } else {
            user.complete()?;
            in_other_queue.wait_timeout(LONG)?;
            assert!(blocked.is_complete()?);
        }
    }
    Ok(())
}

#[test]
fn a_queue_may_be_dropped_while_it_waits_for_another_librarys_user_event() -> Outcome {
    let device = device();
    let gate = foreign_user_event(&device.context);
    let marker = Queue::new(&device.context)?.marker(std::slice::from_ref(&gate))?;
    assert!(timed_out(marker.wait_timeout(SHORT)));
    set_foreign(&gate, 0);
    Ok(marker.wait()?)
}

#[test]
fn a_queue_may_be_dropped_while_another_librarys_command_waits_for_a_user_event() -> Outcome {
    let device = device();
    let user = UserEvent::new(&device.context)?;
    let fill = fill_after(&Queue::new(&device.context)?, &[user.event()]);
    assert_ne!(fill.status()?, Status::Complete);
    user.complete()?;
    Ok(fill.wait()?)
}

#[test]
fn a_queue_may_be_dropped_while_other_threads_poll_its_event() -> Outcome {
    let device = device();
    for _ in 0..100 {
        let queue = Queue::new(&device.context)?;
        let user = UserEvent::new(&device.context)?;
        let marker = queue.marker(&[user.event()])?;
        let waiter = std::thread::spawn(move || marker.wait_timeout(LONG));
        drop(queue);
        user.complete()?;
        waiter.join().unwrap()?;
    }
    Ok(())
}

#[test]
fn blocked_commands_do_not_pile_up_when_only_another_library_waits() -> Outcome {
    let device = device();
    let step = || -> Outcome<Event> {
        let user = UserEvent::new(&device.context)?;
        let marker = device.queue.marker(&[user.event()])?;
        user.complete()?;
        opencl3::command_queue::finish(device.queue.as_raw()).unwrap();
        Ok(marker)
    };
    let first = step()?;
    let second = step()?;
    eventually(|| first.reference_count().unwrap() == 1);
    Ok(second.wait()?)
}

#[test]
fn every_reference_to_another_librarys_context_is_given_back() -> Outcome {
    let theirs = foreign_context();
    let before = theirs.reference_count()?;
    {
        // SAFETY: the context is alive, and `into_raw` gives us a reference.
        let context = unsafe { Context::from_raw(Context::retain_raw(theirs.get())?.into_raw()) }?;
        // SAFETY: as above.
        let queue = unsafe { Queue::from_raw(Queue::new(&context)?.into_raw()) }?;
        let user = UserEvent::new(&context)?;
        // Nothing waits for it.
        drop((queue.marker(&[user.event()])?, queue, context));
        assert!(theirs.reference_count()? > before);
        user.complete()?;
    }
    eventually(|| theirs.reference_count().unwrap() == before);
    Ok(())
}
