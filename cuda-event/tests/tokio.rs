//! Awaits on a tokio runtime that has been attached. Runs on the simulated driver and on a GPU.

mod harness;

use cuda_event::{Completion, Context, ErrorKind, Gate, Marker, Stream, StreamExt, Wait};
use harness::*;
use std::time::Duration;
use support::{Kernels, Word};
use tokio::runtime::{Builder, Runtime};

fn attached(mut builder: Builder) -> Runtime {
    let runtime = builder.enable_all().build().unwrap();
    runtime
        .block_on(async { cuda_event::tokio::attach().and(cuda_event::tokio::attach()) })
        .unwrap();
    runtime
}

fn both_kinds() -> [Runtime; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()].map(attached)
}

fn held() -> Outcome<(Gate, Marker)> {
    let stream = Stream::non_blocking(&Context::primary(0)?)?;
    Ok((stream.hold(LONG)?, stream.mark()?))
}

fn reactor_has_started() -> bool {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let mut names = threads.filter_map(|it| std::fs::read_to_string(it.path().join("comm")).ok());
    names.any(|name| name.trim() == "cuda-event-poll")
}

fn open_timers() -> usize {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let targets = descriptors.filter_map(|it| std::fs::read_link(it.path()).ok());
    targets.filter(|target| target.to_string_lossy().contains("timerfd")).count()
}

#[test]
fn an_await_needs_no_reactor_and_never_ends_early() -> Outcome {
    if !is_child() {
        // A runtime that loses its core for long is rightly given the reactor, so that run is repeated.
        eventually(|| {
            let (code, output) = finish(&mut this_test());
            assert_eq!(code, Some(0), "{output}");
            output.contains("the reactor has started: false")
        });
        return Ok(());
    }
    let ctx = Context::primary(0)?;
    let (kernels, stream, word) = (Kernels::load(&ctx)?, Stream::new(&ctx)?, Word::new(&ctx)?);
    attached(Builder::new_current_thread()).block_on(async {
        for round in 1..=60 {
            let length = Duration::from_micros([300, 300, 300, 2000, 50][round as usize % 5]);
            kernels.store(&stream, length, &word, round)?;
            stream.mark()?.await?;
            assert_eq!(word.get(), round);
        }
        println!("the reactor has started: {}", reactor_has_started());
        Ok(())
    })
}

#[test]
fn the_feature_alone_changes_nothing() -> Outcome {
    isolated(&[], || {
        let before = open_timers();
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let (gate, marker) = held()?;
            let waiting = Wait::new().timeout(4 * SHORT);
            let runtime = builder.build()?;
            assert!(timed_out(runtime.block_on(waiting.one_async(&marker))));
            gate.open()?;
            runtime.block_on(marker.into_future())?;
        }
        eventually(reactor_has_started);
        assert_eq!(open_timers(), before);
        Ok(())
    })
}

#[test]
fn attaching_says_what_is_missing_and_leaves_awaits_working() -> Outcome {
    assert_fails(cuda_event::tokio::attach(), ErrorKind::InvalidArgument, "inside one");
    Builder::new_current_thread().build()?.block_on(async {
        assert_fails(cuda_event::tokio::attach(), ErrorKind::Unsupported, "enable_io");
        let (_gate, marker) = held()?;
        assert!(timed_out(Wait::new().timeout(SHORT).one_async(&marker).await));
        Ok(())
    })
}

#[test]
fn deadlines_many_tasks_and_cancelling_work() -> Outcome {
    for runtime in both_kinds() {
        let gates_and_markers = (0..20).map(|_| held()).collect::<Outcome<Vec<_>>>()?;
        runtime.block_on(async {
            let first = &gates_and_markers[0].1;
            assert!(timed_out(Wait::new().timeout(4 * SHORT).one_async(first).await));
            assert!(tokio::time::timeout(4 * SHORT, first).await.is_err());
            let mut tasks = Vec::new();
            for (_, marker) in &gates_and_markers {
                tasks.push(tokio::spawn(marker.into_future()));
                tokio::time::sleep(SHORT / 5).await;
            }
            assert!(tasks.iter().all(|task| !task.is_finished()));
            for ((gate, _), task) in gates_and_markers.iter().zip(tasks) {
                gate.open()?;
                task.await??;
            }
            Outcome::Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_future_ends_on_another_executor_or_after_its_runtime() -> Outcome {
    for drops_runtime in [false, true] {
        for runtime in both_kinds() {
            let (gate, marker) = held()?;
            let mut future = Wait::new().timeout(LONG / 2).one_async(&marker);
            assert!(runtime.block_on(async { poll_once(&mut future).is_pending() }));
            let handle = runtime.handle().clone();
            let _kept = (!drops_runtime).then_some(runtime);
            let _entered = drops_runtime.then(|| handle.enter());
            assert!(poll_once(&mut future).is_pending());
            gate.open()?;
            block_on(future)?;
        }
    }
    Ok(())
}

#[test]
fn a_future_ends_although_its_runtime_watches_nothing() -> Outcome {
    let runtime = attached(Builder::new_current_thread());
    let wait_on_another_executor = || -> Outcome {
        let stream = Stream::non_blocking(&Context::primary(0)?)?;
        let _gate = stream.hold(10 * SHORT)?;
        assert_fails(block_on(stream.mark()?), ErrorKind::GateExpired, "time limit");
        Ok(())
    };
    runtime.block_on(async { wait_on_another_executor() })?;
    let idle = attached(Builder::new_current_thread());
    let _entered = idle.enter();
    wait_on_another_executor()
}

#[test]
fn a_runtime_leaves_no_timers_behind() -> Outcome {
    isolated(&[], || {
        let (_gate, marker) = held()?;
        let before = open_timers();
        for runtime in both_kinds() {
            let mut future = (&marker).into_future();
            assert!(runtime.block_on(async { poll_once(&mut future).is_pending() }));
            assert!(open_timers() > before && !marker.is_complete()?);
        }
        assert_eq!(open_timers(), before);
        Ok(())
    })
}

#[test]
fn an_exit_stops_a_task_polling_unless_a_handler_goes_on_waiting() -> Outcome {
    exit_order::a_pending_task_is_left_alone_at_first(|task| {
        attached(Builder::new_current_thread()).block_on(task)
    })
}
