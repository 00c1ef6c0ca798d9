//! Saving, loading and joining profiles.

use super::*;
use serde_json::Value;

fn saved(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.save(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_loaded_profile_gives_the_same_table_trace_and_spans() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (a, b) = (profiler.track(NASTY, &gpu.a)?, profiler.track(NASTY, &gpu.b)?);
    let mut open = a.scope("open")?;
    open.arg(NASTY, NASTY);
    b.wait_for(&a.scope("cause")?.end()?)?;
    b.scope("effect")?.arg("z", 1).arg("a", 2);
    std::thread::scope(|threads| {
        (0..2).for_each(|_| _ = threads.spawn(|| drop(profiler.host_scope("unnamed thread"))));
    });
    let live = finished(&profiler).with_process_name("rank 3");
    let loaded = Profile::load(&saved(&live))?;

    assert_eq!((loaded.to_string(), trace_of(&loaded)), (live.to_string(), trace_of(&live)));
    assert_eq!(
        (saved(&loaded), loaded.wall_clock_epoch()),
        (saved(&live), live.wall_clock_epoch())
    );
    assert_eq!((loaded.running()[0].name(), loaded.running()[0].track()), ("open", NASTY));
    let [cause, effect] = ["cause", "effect"].map(|name| named(&loaded, name)[0]);
    assert!(effect.args().eq([("z", "1"), ("a", "2")]) && cause.parent().is_some());
    assert_eq!((cause.thread(), cause.thread().id()), (effect.thread(), None));
    assert_eq!(cause.thread().name(), std::thread::current().name());
    assert_eq!(Profile::load(b"{}").unwrap_err().kind(), std::io::ErrorKind::InvalidData);
    Ok(())
}

#[test]
fn joined_traces_line_up_across_a_change_of_base_time() -> Outcome {
    const CHANGE: u64 = (430 << 22) * 1_000_000_000;
    let profiler = Profiler::new();
    drop(profiler.host_scope("step"));
    let mut state: Value = serde_json::from_slice(&saved(&finished(&profiler)))?;
    let [after, before] = [CHANGE + 1000, CHANGE - 2000].map(|epoch| {
        state["unix_epoch"] = epoch.into();
        Profile::load(state.to_string().as_bytes()).unwrap()
    });
    let mut bytes = Vec::new();
    Profile::write_joint_trace([("after", &after), (NASTY, &before)], &mut bytes)?;
    let trace: Value = serde_json::from_slice(&bytes)?;

    let steps: Vec<_> = events(&trace).filter(|event| event["name"] == "step").collect();
    let gap = steps[0]["ts"].as_f64().unwrap() - steps[1]["ts"].as_f64().unwrap();
    assert!((gap - 3.0).abs() < 0.01 && steps[0]["tid"] != steps[1]["tid"], "{trace}");
    let title = format!("{NASTY}: Host");
    assert!(events(&trace).any(|it| it["pid"] == steps[1]["pid"] && it["args"]["name"] == title));
    Ok(())
}
