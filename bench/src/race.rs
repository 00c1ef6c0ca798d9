//! A cudarc program with a planted race, as python/races.py runs it.

use crate::gpu::Result;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

/// The argument that makes this program that one. The race's name follows it, or else `mended`.
pub const FLAG: &str = "--race";
const SOURCE: &str = r#"
extern "C" __global__ void store(int *to, int value) { *to = value; }

extern "C" __global__ void slow_copy(int *to, const volatile int *from) {
    for (long long began = clock64(); clock64() - began < 200000;) {}
    *to = *from;
}"#;

pub fn run(is_mended: bool) -> Result {
    let context = CudaContext::new(0)?;
    // SAFETY: this is the mistake, unless the streams are joined below.
    unsafe { context.disable_event_tracking() };
    let (producer, consumer) = (context.new_stream()?, context.new_stream()?);
    let module = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?;
    let (store, slow_copy) = (module.load_function("store")?, module.load_function("slow_copy")?);
    let (mut data, mut result) = (producer.alloc_zeros::<i32>(1)?, consumer.alloc_zeros::<i32>(1)?);
    let grid = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    for value in 0..=8 {
        context.synchronize()?;
        // SAFETY: these are the kernel's arguments.
        unsafe { producer.launch_builder(&store).arg(&mut data).arg(&value).launch(grid) }?;
        if is_mended {
            consumer.join(&producer)?;
        }
        // SAFETY: as above.
        unsafe { consumer.launch_builder(&slow_copy).arg(&mut result).arg(&data).launch(grid) }?;
        if consumer.clone_dtoh(&result)? != [value] {
            return Err(format!("{value} was not read back").into());
        }
    }
    Ok(())
}
