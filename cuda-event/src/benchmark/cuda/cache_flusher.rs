//! Empties the L2 cache, by overwriting a buffer that is larger than it.

use super::allocation::Allocation;
use super::kernels::{BLOCK_BYTES, Kernels};
use crate::cuda::BorrowedStream;
use crate::cuda::driver::device_attribute;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::CUdevice_attribute;

pub struct CacheFlusher<'a> {
    buffer: Allocation<'a>,
    blocks: u32,
}

impl<'a> CacheFlusher<'a> {
    pub fn new(stream: BorrowedStream<'a>) -> Result<Self> {
        let _entered = stream.enter_context()?;
        let cache = device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
        // The cache does not evict in strict order, so writing its own size would not be enough.
        let blocks = (2 * cache.max(1) as usize).div_ceil(BLOCK_BYTES);
        let buffer = Allocation::new(stream, blocks * BLOCK_BYTES).map_err(explain)?;
        Ok(Self { buffer, blocks: blocks as u32 })
    }

    /// In a graph, a memset would take another time beside a kernel than beside another memset.
    pub fn queue(&self, kernels: &Kernels<'_>) -> Result<()> {
        // SAFETY: the buffer has that size, and freeing it waits for the work that uses it.
        unsafe { kernels.overwrite(self.buffer.address, self.blocks) }
    }
}

fn explain(error: Error) -> Error {
    if error.kind() != ErrorKind::OutOfMemory {
        return error;
    }
    let advice = "emptying the L2 cache takes a buffer of twice its size; free some memory, or turn cold_l2 off";
    error.explained(ErrorKind::OutOfMemory, advice)
}
