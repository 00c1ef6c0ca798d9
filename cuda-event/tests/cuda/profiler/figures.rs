//! Getting figures out, and the switch.

use super::*;
use std::collections::HashSet;
use std::sync::mpsc;

#[test]
fn draining_beside_launches_gives_each_span_once() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, mut ids, mut counted) = (profiler.track("a", &gpu.a)?, HashSet::new(), 0);
    let mut drain = || {
        let new = profiler.drain().unwrap();
        assert!(new.dropped() == 0 && new.spans().iter().all(|span| ids.insert(span.id())));
        counted += new.summary().iter().map(Summary::count).sum::<u64>();
    };
    std::thread::scope(|threads| {
        let both = |_| drop((track.scope("device").unwrap(), profiler.host_scope("host")));
        let launcher = threads.spawn(move || (0..3000).for_each(both));
        eventually(|| (drain(), launcher.is_finished()).1);
    });
    profiler.wait_for_stream_scopes(LONG)?;
    drain();
    assert_eq!((ids.len(), counted), (6000, 6000));
    let rest = profiler.snapshot()?;
    assert!(rest.spans().is_empty() && rest.summary().is_empty());
    Ok(())
}

#[test]
fn a_span_knows_its_thread_parent_and_bounded_arguments() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let (mut request, mut step) = (profiler.host_scope("request"), track.scope("step")?);
    request.arg("user", NASTY);
    step.arg("batch", 4).arg("batch", 8).arg("long", "€".repeat(1000));
    ["0", "1", "2", "3", "4", "5", "6", "7"].iter().for_each(|key| _ = step.arg(key, key));
    drop((track.scope("layer")?, profiler.host_scope("sample")));
    let other = std::thread::scope(|threads| {
        let other = threads.spawn(|| drop((profiler.host_scope("elsewhere"), request)));
        other.thread().id()
    });
    drop((step, profiler.host_scope("next")));

    let profile = finished(&profiler);
    let span = |name| named(&profile, name)[0];
    let parents = ["layer", "sample", "step", "elsewhere", "next"].map(|name| span(name).parent());
    assert_eq!(parents, [Some(span("step").id()), Some(span("request").id()), None, None, None]);
    assert_eq!(
        ["step", "elsewhere"].map(|name| span(name).thread().id()),
        [std::thread::current().id(), other].map(Some)
    );
    let arguments: Vec<_> = span("step").args().collect();
    assert_eq!(
        (arguments.len(), &arguments[..2]),
        (9, &[("batch", "8"), ("long", &("€".repeat(84) + "..."))][..])
    );
    assert_eq!(arguments[8], ("dropped_args", "2"));
    #[cfg(feature = "trace")]
    assert!(events(&trace_of(&profile)).any(|event| event["args"]["user"] == NASTY));
    Ok(())
}

#[test]
fn the_summary_has_percentiles() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, gate) = (profiler.track("a", &gpu.a)?, gpu.a.hold(LONG)?);
    for length in [1, 1, 1, 1, 8] {
        let scopes = [track.scope("outer")?, track.scope("inner")?];
        gpu.kernels.spin(&gpu.a, length * SHORT)?;
        scopes.into_iter().rev().for_each(drop);
        gpu.kernels.spin(&gpu.a, length * SHORT)?;
    }
    gate.open().and(gpu.a.mark()?.wait())?;
    let profile = finished(&profiler);
    let outer = &profile.summary()[0];
    assert!(
        (SHORT..2 * SHORT).contains(&outer.percentile(50.0)) && outer.percentile(99.0) >= 8 * SHORT
    );
    Ok(())
}

#[test]
fn a_hook_gets_every_span_on_another_thread_even_after_it_panics() -> Outcome {
    let (gpu, profiler, (sender, batches)) = (gpu(), Profiler::with_capacity(0), mpsc::channel());
    drop(profiler.host_scope("too early"));
    let hook = profiler.on_spans(move |spans| {
        sender.send((std::thread::current().id(), spans.len())).unwrap();
        assert_ne!(spans[0].name(), "panics", "on purpose");
    })?;
    drop(profiler.host_scope("panics"));
    let (thread, first) = batches.recv_timeout(LONG)?;
    assert!(thread != std::thread::current().id() && first == 1);
    let track = profiler.track("a", &gpu.a)?;
    (0..1000).try_for_each(|_| track.scope("step").map(drop))?;
    profiler.wait_for_stream_scopes(LONG)?;
    assert_eq!(hook.missed(), 0);
    drop(hook);
    drop(profiler.host_scope("too late"));
    assert_eq!(batches.iter().map(|(_, spans)| spans).sum::<usize>(), 1000);
    Ok(())
}

#[test]
fn a_blocked_hook_delays_nothing_and_is_told_what_it_missed() -> Outcome {
    let (profiler, (go_on, blocked)) = (Profiler::with_capacity(0), mpsc::channel::<()>());
    let hook = profiler.on_spans(move |_| _ = blocked.recv())?;
    (0..263_144).for_each(|_| drop(profiler.host_scope("step")));
    assert_eq!((profiler.snapshot()?.summary()[0].count(), hook.missed()), (263_144, 1000));
    drop(go_on);
    Ok(())
}

#[test]
fn a_hook_gets_the_last_spans_when_the_profiler_is_dropped_first() -> Outcome {
    let (profiler, (sender, batches)) = (Profiler::new(), mpsc::channel());
    let _hook = profiler.on_spans(move |spans| sender.send(spans.len()).unwrap())?;
    (0..3).for_each(|_| drop(profiler.host_scope("step")));
    drop(profiler);
    assert_eq!(batches.iter().sum::<usize>(), 3);
    Ok(())
}

#[test]
fn many_threads_of_host_scopes_lose_none_beside_snapshots() {
    let profiler = Profiler::new();
    std::thread::scope(|threads| {
        let work = || (0..1500).for_each(|_| drop(profiler.host_scope("step")));
        let workers = [(); 64].map(|()| threads.spawn(work));
        eventually(|| {
            profiler.snapshot().is_ok() && workers.iter().all(|worker| worker.is_finished())
        });
    });
    let profile = finished(&profiler);
    assert_eq!((profile.summary()[0].count(), profile.spans().len()), (96_000, 96_000));
}

#[test]
fn what_a_scope_has_no_room_for_is_counted_and_our_own_arguments_are_kept() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (a, b) = (profiler.track("a", &gpu.a)?, profiler.track("b", &gpu.b)?);
    (0..70).try_for_each(|_| b.wait_for(&a.scope("cause")?.end()?))?;
    let mut full = b.scope("full")?;
    (0..11).for_each(|index| _ = full.arg(&format!("{}{index}", "k".repeat(300)), index));
    full.arg("collectives", "yes");
    drop(full);
    let profile = finished(&profiler);
    let (users, own): (Vec<_>, Vec<_>) =
        named(&profile, "full")[0].args().partition(|(key, _)| key.starts_with('k'));
    assert!(users.iter().map(|(_, value)| *value).eq(["0", "1", "2", "3", "4", "5", "6", "7"]));
    assert_eq!(own, [("dropped_arrows", "6"), ("dropped_args", "3"), ("collectives", "yes")]);
    Ok(())
}

#[test]
fn switched_off_it_records_nothing_and_still_orders() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (a, b) = (profiler.track("a", &gpu.a)?, profiler.track("b", &gpu.b)?);
    let (gate, started_on) = (gpu.a.hold(LONG)?, a.scope("started on")?);
    profiler.set_enabled(false);
    let end = a.scope("off")?.end()?;
    b.wait_for(&end)?;
    let started_off = b.scope("started off")?;
    drop((started_on, profiler.host_scope("off")));
    assert!(!profiler.is_enabled() && !end.is_complete()? && is_stuck(&gpu.b));
    profiler.set_enabled(true);
    drop((started_off, b.scope("on")?, gate));
    let profile = finished(&profiler);
    let names: HashSet<_> = profile.spans().iter().map(Span::name).collect();
    assert_eq!((names, profile.dropped()), (["started on", "on"].into(), 0));
    Ok(())
}

#[cfg(feature = "trace")]
#[test]
fn the_traces_of_two_ranks_share_the_wall_clock_and_no_ids() -> Outcome {
    let since_1970 = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let ids = ["rank 0", NASTY].map(|rank| {
        let profiler = Profiler::new();
        std::thread::sleep(4 * SHORT);
        let (before, _, after) = (since_1970(), drop(profiler.host_scope("step")), since_1970());
        let trace = trace_of(&finished(&profiler).with_process_name(rank));
        let step = events(&trace).find(|event| event["name"] == "step").unwrap();
        let time = trace["baseTimeNanoseconds"].as_f64().unwrap() / 1e9
            + step["ts"].as_f64().unwrap() / 1e6;
        assert!((before - 0.01..after + 0.01).contains(&time), "{before} {time} {after}");
        let title = format!("{rank}: Host");
        assert!(
            events(&trace)
                .any(|event| event["pid"] == step["pid"] && event["args"]["name"] == title)
        );
        [step["pid"].clone(), step["tid"].clone()]
    });
    assert!(ids[0].iter().all(|id| !ids[1].contains(id)));
    Ok(())
}

#[test]
fn the_child_of_a_fork_touches_none_of_the_profilers_threads() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let guards = (profiler.on_spans(|_| ())?, profiler.on_stall(LONG, |_| ())?);
    assert!(holds_after_fork(move || {
        drop(profiler.host_scope("child"));
        profiler.set_enabled(false);
        let answers = [
            track.scope("child").map(drop),
            profiler.drain().map(drop),
            profiler.running().map(drop),
            profiler.on_spans(|_| ()).map(drop),
            profiler.on_stall(LONG, |_| ()).map(drop),
        ];
        drop((guards, track, profiler));
        answers
            .iter()
            .all(|answer| answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Forked))
    }));
    Ok(())
}

#[test]
fn the_profilers_types_keep_their_auto_traits() {
    use cuda_event::profiler_types::{Running, Stall, Subscription};
    use std::panic::{RefUnwindSafe, UnwindSafe};

    fn size_if_shareable<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() -> usize {
        size_of::<T>()
    }
    assert!(size_if_shareable::<(Profiler, Track<Stream>, ScopeEnd, Profile, Span, Summary)>() > 0);
    assert!(size_if_shareable::<(HostScope, Running, Stall, Subscription)>() > 0);
}
