//! The profiler.

use crate::*;

mod figures;
mod graphs;
#[cfg(feature = "metrics")]
mod metrics;
mod per_thread;
mod stalls;
#[cfg(feature = "trace")]
mod stored;
mod table;
mod waits;

const NASTY: &str = "a\"b\\c\n\u{1b}[2J\u{202e}<b>é";

fn finished(profiler: &Profiler) -> Profile {
    profiler.wait_for_stream_scopes(LONG).unwrap();
    profiler.snapshot().unwrap()
}

fn named<'a>(profile: &'a Profile, name: &str) -> Vec<&'a Span> {
    profile.spans().iter().filter(|span| span.name() == name).collect()
}

#[cfg(feature = "trace")]
fn trace_of(profile: &Profile) -> serde_json::Value {
    let mut bytes = Vec::new();
    profile.write_chrome_trace(&mut bytes).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

#[cfg(feature = "trace")]
fn events(trace: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    trace["traceEvents"].as_array().unwrap().iter()
}

fn end(span: &Span) -> Duration {
    span.start() + span.duration()
}

#[test]
fn scopes_nest_wait_and_sit_on_the_hosts_clock() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (a, b) = (profiler.track("a", &gpu.a)?, profiler.track("b", &gpu.b)?);
    let (host, gate) = (profiler.host_scope("host"), gpu.a.hold(LONG)?);
    let (outer, inner) = (a.scope("outer")?, a.scope("inner")?);
    gpu.kernels.spin(a.timeline(), SHORT)?;
    drop(inner);
    b.wait_for(&outer.end()?)?;
    drop((b.scope("after")?, host));
    assert!(timed_out(profiler.wait_for_stream_scopes(10 * SHORT)));
    assert_eq!(profiler.snapshot()?.pending(), 3);
    let opened = Instant::now();
    gate.open()?;

    let profile = finished(&profiler);
    let [host, outer, inner, after] = ["host", "outer", "inner", "after"]
        .map(|name| profile.spans().iter().find(|span| span.name() == name).unwrap());
    assert_eq!((host.track(), outer.track(), after.track()), (None, Some("a"), Some("b")));
    assert!(SHORT <= inner.duration() && inner.duration() < outer.duration());
    // The benchmarks measure how close it is. This only tells queuing from running.
    let slack = SHORT;
    assert!(outer.start() <= inner.start() + slack && end(outer) <= after.start() + slack);
    assert!(
        opened - profile.epoch() <= outer.start() + slack
            && end(after) <= profile.epoch().elapsed() + slack
    );
    assert!(
        host.start() <= outer.host_start()
            && outer.host_start() + outer.host_duration() <= end(host)
    );
    assert_eq!(
        profile.summary().iter().map(Summary::name).collect::<Vec<_>>(),
        ["outer", "inner", "after", "host"]
    );
    Ok(())
}

#[test]
fn threads_share_a_profiler_and_the_oldest_spans_are_counted_as_dropped() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::with_capacity(100));
    let ctx = &gpu.ctx;
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                let track = profiler.track("worker", Stream::new(ctx).unwrap()).unwrap();
                (0..1000).for_each(|_| drop(track.scope("step").unwrap()));
            });
        }
    });
    let profile = finished(&profiler);
    let [steps] = profile.summary() else { panic!("{profile}") };
    assert_eq!((profile.spans().len(), profile.dropped(), steps.count()), (100, 3900, 4000));
    assert!(
        steps.min() <= steps.mean() && steps.mean() <= steps.max() && steps.max() <= steps.total()
    );
    assert!(profile.to_string().contains("dropped from the timeline: 3900"));
    Ok(())
}

#[test]
fn names_and_tracks_are_bounded() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    drop(profiler.host_scope("€".repeat(1000)));
    (0..5000).for_each(|index| drop(profiler.host_scope(index.to_string())));
    let profile = finished(&profiler);
    assert!(profile.spans()[0].name().starts_with(&("€".repeat(78) + "...#")));
    assert_eq!(
        (profile.spans().len(), profile.summary().len(), profile.unsummarised()),
        (5001, 4096, 905)
    );
    let track = |index: usize| profiler.track(&index.to_string(), &gpu.a);
    (0..10_000).try_for_each(|index| track(index)?.scope("request")?.end()?.wait())?;
    let mut live = (0..5000).map(|index| track(index % 4096)).collect::<Result<Vec<_>, _>>()?;
    assert_fails(profiler.track("one more", &gpu.a), ErrorKind::LimitReached, "4096 tracks");
    live.remove(4095);
    profiler.track("one more", &gpu.a)?;
    Ok(())
}

#[test]
fn a_name_stays_plain_text_in_the_table() {
    let profiler = Profiler::new();
    drop(profiler.host_scope(NASTY));
    let table = finished(&profiler).to_string();
    assert!(
        table.lines().count() == 2 && table.ends_with(r#"a"b\c\n\u{1b}[2J\u{202e}<b>é"#),
        "{table}"
    );
}

#[cfg(feature = "trace")]
#[test]
fn the_trace_has_tracks_arrows_and_no_bars_that_cross() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (a, b) = (profiler.track(NASTY, &gpu.a)?, profiler.track("b", &gpu.b)?);
    let first = a.scope(NASTY)?;
    gpu.kernels.spin(&gpu.a, SHORT)?;
    let crossing = a.scope("crossing")?;
    gpu.kernels.spin(&gpu.a, SHORT)?;
    b.wait_for(&first.end()?)?;
    gpu.kernels.spin(&gpu.a, SHORT)?;
    drop((crossing, b.scope("second")?));

    let trace = trace_of(&finished(&profiler));
    let events = trace["traceEvents"].as_array().unwrap();
    let find = |key: &str, value: &str| {
        events.iter().find(|event| event[key] == value && event["pid"] == 1).unwrap()
    };
    let [first, crossing, second] = [NASTY, "crossing", "second"].map(|name| find("name", name));
    let (from, to) = (find("ph", "s"), find("ph", "f"));
    assert_eq!([&from["tid"], &to["tid"], &from["id"]], [&first["tid"], &second["tid"], &to["id"]]);
    assert!(from["ts"].as_f64() <= to["ts"].as_f64() && first["dur"].as_f64() >= Some(10_000.0));
    assert_ne!(first["tid"], crossing["tid"]);
    assert_eq!(events.iter().filter(|event| event["args"]["name"] == NASTY).count(), 2);
    assert_eq!(events.iter().filter(|event| event["cat"] == "queue").count(), 3);
    assert!(finished(&profiler).write_chrome_trace(&mut [0; 10][..]).is_err());
    Ok(())
}
