//! Comparing closures.

use super::{KERNEL, quick};
use crate::*;
use cuda_event::benchmark_types::Verdict;

#[test]
fn each_closure_is_compared_with_the_first() -> Outcome {
    let gpu = gpu();
    let gpu = &gpu;
    for graph in [false, true] {
        let [mut first, mut slower, mut faster, mut same] =
            [10, 12, 5, 10].map(|tenths| move || gpu.kernels.spin(&gpu.a, KERNEL * tenths / 10));
        let comparison = quick()
            .with_graph(graph)
            .compare(&gpu.a, &mut [&mut first, &mut slower, &mut faster, &mut same])?;
        let [slower, faster, same] = comparison.ratios() else { panic!("{comparison}") };
        assert_eq!((slower.verdict(), faster.verdict()), (Verdict::Slower, Verdict::Faster));
        for (ratio, expected) in [(slower, 1.2), (faster, 0.5), (same, 1.0)] {
            let (low, high) = ratio.interval();
            assert!((low..=high).contains(&ratio.estimate()), "{comparison}");
            assert!((ratio.estimate() - expected).abs() < 0.05, "{comparison}");
        }
        assert!(comparison.to_string().contains("#2 against #0: faster: 0.5"), "{comparison}");
    }
    Ok(())
}

#[test]
fn work_that_slows_down_for_both_is_not_a_difference() -> Outcome {
    let (gpu, calls) = (gpu(), std::cell::Cell::new(0));
    let drifting = || {
        calls.set(calls.get() + 1);
        gpu.kernels.spin(&gpu.a, KERNEL + KERNEL * calls.get() / 4000)
    };
    let comparison = quick().compare(&gpu.a, &mut [&mut { drifting }, &mut { drifting }])?;
    assert!((comparison.ratios()[0].estimate() - 1.0).abs() < 0.02, "{comparison}");
    Ok(())
}

#[test]
fn each_closure_reads_what_it_would_alone() -> Outcome {
    let gpu = gpu();
    let short = || gpu.kernels.spin(&gpu.a, KERNEL / 50);
    let mut synchronising = || gpu.kernels.spin(&gpu.a, SHORT).and(gpu.a.mark()?.wait());
    let briefly = Benchmark::new().time_limit(Duration::ZERO);
    let comparison = briefly.compare(&gpu.a, &mut [&mut { short }, &mut synchronising])?;
    let ([beside, slow], alone) = (comparison.measurements(), quick().run(&gpu.a, short)?) else {
        panic!("{comparison}")
    };
    assert_eq!(
        (beside.method(), slow.method(), slow.samples()),
        (Method::Held, Method::Unheld, 16)
    );
    assert!(beside.median().abs_diff(alone.median()) < alone.median() / 10, "{beside}\n{alone}");
    assert_fails(briefly.compare(&gpu.a, &mut [&mut { short }]), ErrorKind::InvalidArgument, "two");
    Ok(())
}

#[test]
fn a_call_that_is_slow_after_another_closures_is_no_difference() -> Outcome {
    let (gpu, last) = (gpu(), std::cell::Cell::new(0));
    let (gpu, last) = (&gpu, &last);
    let [mut first, mut second] = [0, 1].map(|index| {
        move || {
            gpu.kernels.spin(&gpu.a, if last.replace(index) == index { KERNEL } else { 9 * KERNEL })
        }
    });
    let comparison = quick().batch(2).compare(&gpu.a, &mut [&mut first, &mut second])?;
    assert!(
        comparison.measurements().iter().all(|it| it.percentile(90.0) < 2 * KERNEL),
        "{comparison}"
    );
    Ok(())
}
