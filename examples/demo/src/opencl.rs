//! The demo's memory and kernel, through the opencl3 crate.

use crate::device::{CHUNKS, Device, Result};
use cuda_event::opencl::{Context, Event, Queue, QueueFlags};
use opencl3::command_queue::{enqueue_nd_range_kernel, enqueue_read_buffer, enqueue_write_buffer};
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, get_all_devices};
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use std::ptr::{null, null_mut};

const SOURCE: &str = "kernel void stir(global uint *data, uint rounds) {
    uint x = data[get_global_id(0)];
    while (rounds--) x = (x ^ x >> 15) * 0x2c1b3c6du + 1;
    data[get_global_id(0)] = x;
}";

pub struct OpenCl {
    context: Context,
    device: opencl3::device::Device,
    stir: Kernel,
    chunks: Vec<Buffer<u32>>,
    /// Never freed, since a failed run could leave a copy in flight.
    host: *mut u32,
}

impl OpenCl {
    pub fn new() -> Result<Self> {
        // This explains a missing loader or device.
        Context::first_available()?;
        let devices =
            [CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL].into_iter().flat_map(get_all_devices);
        let device =
            opencl3::device::Device::new(devices.flatten().next().ok_or("no OpenCL device")?);
        let theirs = opencl3::context::Context::from_device(&device)?;
        let stir =
            Kernel::create(&Program::create_and_build_from_source(&theirs, SOURCE, "")?, "stir")?;
        // SAFETY: no host pointer is given.
        let buffer = |_| unsafe {
            Buffer::create(&theirs, CL_MEM_READ_WRITE, Self::CHUNK_WORDS, null_mut())
        };
        let chunks = (0..CHUNKS).map(buffer).collect::<opencl3::Result<_>>()?;
        let host = vec![0; CHUNKS * Self::CHUNK_WORDS].leak().as_mut_ptr();
        // SAFETY: the context is alive.
        let context = unsafe { Context::retain_raw(theirs.get()) }?;
        Ok(Self { context, device, stir, chunks, host })
    }
}

impl Device for OpenCl {
    type Stream = Queue;
    const CHUNK_WORDS: usize = 2 << 20;
    const ROUNDS: u32 = 2;

    fn describe(&self) -> Result<String> {
        Ok(format!("{} (OpenCL)", self.device.name()?))
    }

    fn new_stream(&self) -> Result<Queue> {
        Ok(Queue::with_flags(&self.context, QueueFlags::PROFILING)?)
    }

    fn queue(&self, stage: usize, chunk: usize, queue: &Queue) -> Result<()> {
        let (queue, buffer, words) = (queue.as_raw(), self.chunks[chunk].get(), Self::CHUNK_WORDS);
        let host = self.host.wrapping_add(chunk * words).cast();
        // SAFETY: the chunk lies inside the host's copy, and the command's event is ours.
        unsafe {
            let event = match stage {
                0 => enqueue_write_buffer(queue, buffer, 0, 0, 4 * words, host, 0, null()),
                1 => {
                    self.stir.set_arg(0, &buffer)?;
                    self.stir.set_arg(1, &Self::ROUNDS)?;
                    enqueue_nd_range_kernel(
                        queue,
                        self.stir.get(),
                        1,
                        null(),
                        &words,
                        null(),
                        0,
                        null(),
                    )
                }
                _ => enqueue_read_buffer(queue, buffer, 0, 0, 4 * words, host, 0, null()),
            };
            Event::from_raw(event.map_err(ClError)?)?;
        }
        Ok(())
    }

    unsafe fn data(&mut self) -> &mut [u32] {
        // SAFETY: the block has this length, and the caller says that the device is done with it.
        unsafe { std::slice::from_raw_parts_mut(self.host, CHUNKS * Self::CHUNK_WORDS) }
    }
}
