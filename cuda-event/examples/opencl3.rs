//! Awaits and times a kernel that an opencl3 program queued.

use cuda_event::opencl::Event;
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_WRITE_ONLY};
use opencl3::{context::Context, program::Program};

const SOURCE: &str =
    "kernel void square(global uint *out) { uint i = get_global_id(0); out[i] = i * i; }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device =
        Device::new(*get_all_devices(CL_DEVICE_TYPE_ALL)?.first().ok_or("no OpenCL device")?);
    let context = Context::from_device(&device)?;
    let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
    let kernel =
        Kernel::create(&Program::create_and_build_from_source(&context, SOURCE, "")?, "square")?;
    let mut squares = vec![0u32; 1024];

    // SAFETY: the buffer fits the kernel's range, and `squares` is left alone until it is read.
    let (run, read) = unsafe {
        let buffer =
            Buffer::<u32>::create(&context, CL_MEM_WRITE_ONLY, 1024, std::ptr::null_mut())?;
        let run = ExecuteKernel::new(&kernel)
            .set_arg(&buffer)
            .set_global_work_size(1024)
            .enqueue_nd_range(&queue)?;
        let read = queue.enqueue_read_buffer(&buffer, 0, 0, &mut squares, &[])?;
        (Event::retain_raw(run.get())?, Event::retain_raw(read.get())?)
    };

    smol::block_on(async { read.await })?;
    assert_eq!(squares[1000], 1_000_000);
    println!("{:?} ran for {:?}", run.command_type()?, run.timestamps()?.running()?);
    Ok(())
}
