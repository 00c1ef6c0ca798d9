//! Empties the L2 cache, by overwriting a buffer that is larger than it.

use super::kernels::{BLOCK_BYTES, Kernels};
use crate::cuda::BorrowedStream;
use crate::cuda::driver::{Relaxed, device_attribute};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{CUdevice_attribute, CUdeviceptr};

pub struct CacheFlusher<'a> {
    stream: BorrowedStream<'a>,
    buffer: CUdeviceptr,
    blocks: u32,
}

impl<'a> CacheFlusher<'a> {
    pub fn new(stream: BorrowedStream<'a>) -> Result<Self> {
        let _entered = stream.enter_context()?;
        let _relaxed = Relaxed::enter()?;
        let cache = device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
        // The cache does not evict in strict order, so writing its own size would not be enough.
        let blocks = (2 * cache.max(1) as usize).div_ceil(BLOCK_BYTES);
        let mut buffer = 0;
        // SAFETY: the pointer is to a local, and a live context is current.
        unsafe { driver!(cuMemAlloc(&mut buffer, blocks * BLOCK_BYTES)) }.map_err(explain)?;
        Ok(Self { stream, buffer, blocks: blocks as u32 })
    }

    /// In a graph, a memset would take another time beside a kernel than beside another memset.
    pub fn queue(&self, kernels: &Kernels<'_>) -> Result<()> {
        // SAFETY: the buffer has that size, and freeing it waits for the work that uses it.
        unsafe { kernels.overwrite(self.buffer, self.blocks) }
    }
}

fn explain(error: Error) -> Error {
    if error.kind() != ErrorKind::OutOfMemory {
        return error;
    }
    let advice = "emptying the L2 cache takes a buffer of twice its size; free some memory, or turn cold_l2 off";
    error.explained(ErrorKind::OutOfMemory, advice)
}

impl Drop for CacheFlusher<'_> {
    fn drop(&mut self) {
        let _entered = self.stream.enter_context();
        let _relaxed = Relaxed::enter();
        // SAFETY: the buffer is ours, and the borrowed stream keeps its context alive.
        let _ = unsafe { driver!(cuMemFree(self.buffer)) };
    }
}
