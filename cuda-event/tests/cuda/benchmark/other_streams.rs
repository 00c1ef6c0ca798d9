//! The check for work that a closure leaves on another stream.

use super::looks_empty;
use super::{KERNEL, quick};
use crate::*;
use cuda_event::benchmark_types::Warning;

fn overhang(result: &Measurement) -> Option<Duration> {
    result.warnings().into_iter().find_map(|warning| match warning {
        Warning::OtherStream { overhang, .. } => Some(overhang),
        _ => None,
    })
}

#[test]
fn work_left_on_another_stream_is_refused_until_that_stream_is_joined() -> Outcome {
    let gpu = gpu();
    let side = Stream::non_blocking(&gpu.ctx)?;
    if sys::resolve("cuCtxRecordEvent").is_err() {
        let checked = quick().check_other_streams(true).run(&gpu.a, || Ok(()));
        assert_fails(checked, ErrorKind::DriverTooOld, "install a newer");
        let unchecked = quick().run(&gpu.a, || gpu.kernels.spin(&gpu.a, KERNEL))?;
        assert!(unchecked.warnings().contains(&Warning::OtherStreamsUnchecked), "{unchecked}");
        return Ok(());
    }
    let on_both = || {
        // A slow host must not give the other stream time to finish unseen.
        std::thread::sleep(5 * KERNEL);
        gpu.kernels.spin(&side, 3 * KERNEL).and(gpu.kernels.spin(&gpu.a, KERNEL / 10))
    };
    for graph in [false, true] {
        let checked = quick().with_graph(graph);
        assert_fails(checked.run(&gpu.a, on_both), ErrorKind::Unreliable, "on another stream");
        let left = checked.strict(false).run(&gpu.a, on_both)?;
        assert!(overhang(&left).is_some_and(|overhang| overhang > 2 * KERNEL), "{left}");
        assert!(!looks_empty(&left) && left.to_string().contains("on another stream"), "{left}");

        let joined = checked.run(&gpu.a, || {
            side.wait_stream(&gpu.a)?;
            on_both()?;
            gpu.a.wait_stream(&side)
        })?;
        assert!(overhang(&joined).is_none() && joined.median() >= 3 * KERNEL, "{joined}");

        // Work from before the benchmark is not the closure's.
        gpu.kernels.spin(&side, 4 * SHORT)?;
        let honest = checked.run(&gpu.a, || gpu.kernels.spin(&gpu.a, KERNEL))?;
        assert_eq!(overhang(&honest), None, "{honest}");
    }
    Ok(())
}

/// Streams share a few hardware queues, and one that shares the timed stream's can delay it.
#[test]
fn work_on_any_of_many_streams_is_either_counted_or_warned_of() -> Outcome {
    let gpu = gpu();
    let sides = (0..20).map(|_| Stream::non_blocking(&gpu.ctx)).collect::<Result<Vec<_>, _>>()?;
    let checked = Benchmark::new().time_limit(Duration::ZERO).batch(8).strict(false);
    for (side, graph) in sides.iter().flat_map(|side| [(side, false), (side, true)]) {
        let on_both =
            || gpu.kernels.spin(side, 3 * KERNEL).and(gpu.kernels.spin(&gpu.a, KERNEL / 10));
        let result = checked.with_graph(graph).run(&gpu.a, on_both)?;
        let seen = result.median() + overhang(&result).unwrap_or_default();
        assert!(seen > 2 * KERNEL, "{result}");
    }
    Ok(())
}
