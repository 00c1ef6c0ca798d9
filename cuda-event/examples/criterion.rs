//! Gives Criterion the device's time for a kernel, instead of the host's time to launch it.

mod support;

use criterion::Criterion;
use cuda_event::{Benchmark, Context, Error, Stream};
use std::time::Duration;

fn main() -> Result<(), Error> {
    let context = Context::primary(0)?;
    let (kernels, stream) = (support::Kernels::load(&context)?, Stream::new(&context)?);
    let launch = || kernels.spin(&stream, Duration::from_micros(10));
    println!("alone: {}", Benchmark::new().run(&stream, launch)?);

    let second = Duration::from_secs(1);
    let mut criterion =
        Criterion::default().sample_size(10).warm_up_time(second / 10).measurement_time(second);
    criterion.bench_function("spin 10 µs", |bencher| {
        bencher.iter_custom(|iterations| {
            // Criterion plans by the wall clock, so each call takes as long as its iterations would.
            let budget = Duration::from_micros(10 * iterations);
            let result = Benchmark::new().time_limit(budget).run(&stream, launch);
            result.expect("the kernel should run").median().mul_f64(iterations as f64)
        });
    });
    Ok(())
}
