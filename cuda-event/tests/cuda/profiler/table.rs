//! What was bound by the host, and what the table says.

use super::*;

/// Returns the words of the line with that name, which is given with its indentation.
fn line(profile: &Profile, name: &str) -> Vec<String> {
    let table = profile.to_string();
    let column = table.lines().next().unwrap().find("name").unwrap();
    let found = table.lines().find(|line| line.chars().skip(column).eq(name.chars()));
    found.unwrap_or_else(|| panic!("{table}")).split_whitespace().map(String::from).collect()
}

#[test]
fn a_sleeping_host_is_not_charged_to_the_device_or_to_the_next_scope() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let step = track.scope("step")?;
    let loader = track.scope("loader")?;
    std::thread::sleep(60 * SHORT);
    // With the stream held, the rest is queued ahead however slow this thread is.
    let gate = gpu.a.hold(LONG)?;
    drop(loader);
    let layer = track.scope("layer")?;
    gpu.kernels.spin(&gpu.a, 20 * SHORT)?;
    drop((layer, step, profiler.host_scope("host")));
    std::thread::sleep(4 * SHORT);
    gate.open()?;

    let profile = finished(&profiler);
    let [step, loader, layer, host] =
        ["step", "loader", "layer", "host"].map(|name| named(&profile, name)[0]);
    let bound = |span: &Span| span.host_bound().unwrap_or_else(|| panic!("{span:?}"));
    assert!(bound(loader) > 50 * SHORT && bound(loader) < loader.duration(), "{profile}");
    assert!(bound(layer) < SHORT && bound(step).abs_diff(bound(loader)) < 2 * SHORT, "{profile}");
    assert_eq!(host.host_bound(), None);
    let row = profile.summary().iter().find(|row| row.name() == "loader").unwrap();
    assert!(row.host_bound().unwrap().abs_diff(bound(loader)) < Duration::from_micros(1));
    assert_eq!(
        (row.host_mean(), &*line(&profile, "  layer")[7]),
        (Some(loader.host_duration()), "0%")
    );
    Ok(())
}

#[test]
fn a_scope_is_shown_under_those_that_hold_it_whole() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let track = profiler.track("a", &gpu.a)?;
    let mut between = track.scope("between")?;
    for _ in 0..50 {
        let (crossing, request) = (track.scope("crossing")?, profiler.host_scope("request"));
        drop((between, track.scope("step")?, profiler.host_scope("parse")));
        between = track.scope("between")?;
        drop((crossing, request));
    }
    between.cancel();
    let profile = finished(&profiler);
    for name in ["between", "crossing", "  step", "request", "  parse"] {
        assert_eq!(line(&profile, name)[1], "50");
    }
    assert_eq!((profile.spans().len(), profile.dropped(), profile.running().len()), (250, 0, 0));
    Ok(())
}

#[test]
fn sampled_blocks_fold_and_the_table_says_how_often_they_were_timed() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (track, gate) = (profiler.track("a", &gpu.a)?, gpu.a.hold(LONG)?);
    for is_timed in [true, false, false] {
        let _step = track.scope("step")?;
        for index in 0..4 {
            let mut block = is_timed.then(|| track.scope(format!("block.{index}"))).transpose()?;
            block.as_mut().map(Scope::mark_sampled);
            gpu.kernels.spin(&gpu.a, 4 * SHORT)?;
        }
    }
    gate.open()?;
    let profile = finished(&profiler);
    let share = &line(&profile, "  block.{0-3}")[6];
    assert!(share.strip_suffix("%*").unwrap().parse::<f64>()? > 90.0, "{profile}");
    assert!(profile.to_string().contains("* timed in only 1 of the 3 spans"), "{profile}");
    assert_eq!(profile.summary().iter().filter(|row| row.is_sampled()).count(), 4);
    Ok(())
}

#[test]
fn missed_spans_and_an_empty_table_are_explained_within_bounds() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    profiler.explain_if_empty("nothing ran\n");
    (0..5000).for_each(|index| profiler.count_missed(&format!("block.{index}"), "no\ngradient"));
    let profile = profiler.drain()?;
    let notes = [
        r"nothing ran\n",
        r"missed 4096 of block.{0-4095}: no\ngradient",
        "scopes dropped from the timeline: 904",
    ];
    assert!(profile.to_string().lines().skip(1).eq(notes), "{profile}");
    assert!(profiler.drain()?.to_string().ends_with(notes[0]));

    drop(profiler.track("a", &gpu.a)?.scope("block")?);
    ["one", "other", "one"].iter().for_each(|reason| profiler.count_missed("block", reason));
    profiler.set_enabled(false);
    profiler.count_missed("block", "off");
    let profile = finished(&profiler);
    assert!(profile.missed().eq([("block", "one", 2), ("block", "other", 1)]));
    assert!(profile.summary()[0].missed() == 3 && !profile.to_string().contains("nothing ran"));
    Ok(())
}
