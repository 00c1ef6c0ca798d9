//! A cudarc program that makes no call to cuda-event, as python/run.py drives it.

use crate::gpu::Result;
use crate::measure::cpu_time;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use std::time::{Duration, Instant};

/// The argument that makes this program that one.
pub const FLAG: &str = "--unchanged";
const SOURCE: &str = r#"
extern "C" __global__ void count(int *total) {
    for (long long began = clock64(); clock64() - began < 4000000;) {}
    *total += 1;
}"#;

pub fn serve() -> Result {
    let context = CudaContext::new(0)?;
    if std::env::var_os("BLOCKING_FLAG").is_some() {
        context.set_blocking_synchronize()?;
    }
    let stream = context.new_stream()?;
    let module = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?;
    let kernel = module.load_function("count")?;
    let total = stream.alloc_zeros::<i32>(1)?;
    let launch = || {
        let grid = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: this is the kernel's argument, and only this stream uses it.
        unsafe { stream.launch_builder(&kernel).arg(&total).launch(grid) }
    };
    println!("> 2 ms, synchronize()");
    for line in std::io::stdin().lines() {
        let seconds: f64 = line?.split(' ').nth(1).ok_or("the line has no time")?.parse()?;
        launch()?;
        let output = stream.clone_dtoh(&total)?;
        if seconds == 0.0 {
            println!("> {output:?}");
            continue;
        }
        let began = Instant::now();
        let (mut steps, mut waited, mut cpu) = (0, Duration::ZERO, Duration::ZERO);
        while began.elapsed().as_secs_f64() < seconds {
            launch()?;
            let (wait_began, cpu_before) =
                (Instant::now(), cpu_time(libc::CLOCK_THREAD_CPUTIME_ID));
            stream.synchronize()?;
            cpu += cpu_time(libc::CLOCK_THREAD_CPUTIME_ID) - cpu_before;
            waited += wait_began.elapsed();
            steps += 1;
        }
        let [took, waited, cpu] = [began.elapsed(), waited, cpu].map(|time| time.as_secs_f64());
        println!("> {steps} {took} {waited} {cpu}");
    }
    Ok(())
}
