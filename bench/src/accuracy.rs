//! `Benchmark`'s figures, against CUPTI's and Triton's.

use crate::gpu::{Gpu, Result};
use crate::measure::{micros, verdict};
use cuda_event::{Benchmark, Stream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

mod against_cupti;
mod cupti;
mod libraries;
mod traps;
mod verdicts;
mod workloads;

pub use against_cupti::run as against_cupti;
pub use traps::run as traps;
pub use verdicts::run as verdicts;

const LENGTHS: [u64; 4] = [0, 2, 10, 100];

pub fn run(gpu: &Gpu) -> Result {
    let ptx = include_str!("../../cuda-event/examples/support/kernels.ptx");
    let mut python = Command::new("python3");
    python
        .args(["-c", include_str!("reference.py"), ptx])
        .args(LENGTHS.map(|length| length.to_string()));
    let references: Vec<[f64; 2]> =
        serde_json::from_slice(&python.stderr(Stdio::inherit()).output()?.stdout)
            .map_err(|_| "the accuracy section needs python3 with PyTorch and Triton")?;

    let stream = Stream::non_blocking(&gpu.ctx)?;
    let measure = |length: u64, host_work: Duration| -> Result<f64> {
        let result = Benchmark::new().time_limit(Duration::from_secs(1)).run(&stream, || {
            let until = Instant::now() + host_work;
            while Instant::now() < until {}
            gpu.kernels.spin(&stream, Duration::from_micros(length))
        })?;
        Ok(micros(result.median()))
    };
    for (length, [cupti, triton]) in LENGTHS.into_iter().zip(references) {
        let (ours, delayed) =
            (measure(length, Duration::ZERO)?, measure(length, Duration::from_micros(20))?);
        let error = (ours - cupti).abs();
        verdict(
            error <= 1.3 && error <= (triton - cupti).abs() / 2.0,
            format!("{length} µs kernel: within 1.3 µs of CUPTI, half of do_bench's error"),
            format!("{ours:.2} µs"),
            format!("CUPTI {cupti:.2}, do_bench {triton:.2}"),
        );
        let target = format!("{length} µs kernel: 20 µs of host work moves it under 0.2 µs");
        verdict(
            (delayed - ours).abs() < 0.2,
            target,
            format!("{delayed:.2} µs"),
            format!("{ours:.2} µs"),
        );
    }
    Ok(())
}
