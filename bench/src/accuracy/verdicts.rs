//! How often the benchmark's comparisons are right.

use crate::gpu::{Gpu, Result};
use crate::measure::{median, percentile, verdict};
use cuda_event::benchmark_types::{Ratio, Verdict};
use cuda_event::{Benchmark, Stream};
use std::time::{Duration, Instant};
use support::WithGraph;

const TRIALS: usize = 100;
const METHODS: [(&str, bool); 2] = [("held", false), ("graph", true)];

pub fn run(gpu: &Gpu) -> Result {
    let stream = Stream::non_blocking(&gpu.ctx)?;
    let spin = |length| gpu.kernels.spin(&stream, Duration::from_micros(length));
    let compare = |graph, first, second| -> Result<(Ratio, f64)> {
        let benchmark = Benchmark::new().with_graph(graph).time_limit(Duration::from_millis(150));
        let began = Instant::now();
        let found = benchmark.compare(&stream, &mut [&mut || spin(first), &mut || spin(second)])?;
        Ok((found.ratios()[0], began.elapsed().as_secs_f64()))
    };
    let trials = |graph, first, second| -> Result<(Vec<Ratio>, Vec<f64>)> {
        (0..TRIALS).map(|_| compare(graph, first, second)).collect()
    };
    let count =
        |ratios: &[Ratio], verdict| ratios.iter().filter(|it| it.verdict() == verdict).count();

    for (method, graph) in METHODS {
        let (ratios, seconds) = trials(graph, 2, 2)?;
        let claimed = TRIALS - count(&ratios, Verdict::NoDifferenceFound);
        verdict(
            claimed <= 5,
            format!("{method}: a 2 µs kernel against itself differs at most 5 times in {TRIALS}"),
            format!("{claimed} times"),
            format!("{:.2} s each", median(&seconds)),
        );
    }
    let (ratios, seconds) = trials(false, 100, 102)?;
    let (found, longest) = (count(&ratios, Verdict::Slower), percentile(&seconds, 100));
    verdict(
        found >= 95 && longest <= 1.0,
        format!("102 µs is found slower than 100 at least 95 times in {TRIALS}, each within 1 s"),
        format!("{found} times, in {longest:.2} s at most"),
        ratios[0],
    );
    Ok(())
}
