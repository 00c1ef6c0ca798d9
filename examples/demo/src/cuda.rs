//! The demo's memory and kernel, through the CUDA driver.

use crate::device::{CHUNKS, Device, Result};
use cuda_event::{Context, Stream, sys};
use std::ptr::from_mut;
use support::{Kernels, Pinned, cuda};

const THREADS: u32 = 256;

pub struct Cuda {
    context: Context,
    kernels: Kernels,
    stir: sys::CUfunction,
    host: Pinned,
    /// Freed with the context.
    device: sys::CUdeviceptr,
}

impl Cuda {
    pub fn new(context: Context) -> Result<Self> {
        support::make_current(&context)?;
        let (kernels, words, mut device) =
            (Kernels::load(&context)?, CHUNKS * Self::CHUNK_WORDS, 0);
        // SAFETY: the pointer is to a local.
        unsafe { cuda!(cuMemAlloc(&mut device, 4 * words)) }?;
        let (stir, host) = (kernels.function(c"stir")?, Pinned::zeroed(&context, words)?);
        Ok(Self { context, kernels, stir, host, device })
    }
}

impl Device for Cuda {
    type Stream = Stream;
    const CHUNK_WORDS: usize = 8 << 20;
    const ROUNDS: u32 = 600;

    fn describe(&self) -> Result<String> {
        Ok(format!("{} (CUDA)", support::device_name()?))
    }

    fn new_stream(&self) -> Result<Stream> {
        Ok(Stream::new(&self.context)?)
    }

    fn queue(&self, stage: usize, chunk: usize, stream: &Stream) -> Result<()> {
        let (bytes, mut rounds) = (4 * Self::CHUNK_WORDS, Self::ROUNDS);
        let host = self.host.pointer.wrapping_add(chunk * Self::CHUNK_WORDS).cast();
        let mut device = self.device + (chunk * bytes) as u64;
        let grid = (Self::CHUNK_WORDS as u32 / THREADS, THREADS);
        // SAFETY: the chunk lies inside both buffers, which are freed only after the work.
        Ok(unsafe {
            match stage {
                0 => cuda!(cuMemcpyHtoDAsync(device, host, bytes, stream.as_raw())),
                1 => {
                    let arguments =
                        &mut [from_mut(&mut device).cast(), from_mut(&mut rounds).cast()];
                    self.kernels.launch(stream, self.stir, grid, arguments)
                }
                _ => cuda!(cuMemcpyDtoHAsync(host, device, bytes, stream.as_raw())),
            }
        }?)
    }

    unsafe fn data(&mut self) -> &mut [u32] {
        // SAFETY: the buffer has this length, and the caller says that the device is done with it.
        unsafe { std::slice::from_raw_parts_mut(self.host.pointer, CHUNKS * Self::CHUNK_WORDS) }
    }
}
