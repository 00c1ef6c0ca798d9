use cuda_event::prelude::*;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use std::time::Duration;

const SOURCE: &str = r#"
extern "C" __global__ void double_each(float *values, unsigned count) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] *= 2;
}"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This line is optional, and makes each await cheaper.
    cuda_event::tokio::attach()?;

    // cudarc owns the stream, the kernel and the memory.
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let module = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?;
    let kernel = module.load_function("double_each")?;
    let count = 1u32 << 24;
    let mut values = stream.clone_htod(&vec![1f32; count as usize])?;
    let mut launch = || {
        let grid = LaunchConfig::for_num_elems(count);
        // SAFETY: these are the kernel's arguments, and it stays inside `values`.
        unsafe { stream.launch_builder(&kernel).arg(&mut values).arg(&count).launch(grid) }
    };

    // Wait, with a deadline.
    launch()?;
    stream.mark()?.wait_timeout(Duration::from_secs(5))?;

    // Await, leaving the thread free for other tasks.
    launch()?;
    stream.mark()?.await?;

    // Time it on the device.
    let (launched, timing) = stream.time(launch)?;
    launched?;
    println!("the kernel took {:.1?}", timing.await?);

    assert!(stream.clone_dtoh(&values)?.iter().all(|value| *value == 8.0));
    Ok(())
}
