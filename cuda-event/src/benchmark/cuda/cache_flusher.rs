//! Empties the L2 cache, by overwriting a buffer that is larger than it.
//!
//! A flush is quicker after a kernel that has only read, which leaves it fewer lines to write back.
//! So flushes time themselves, and are not taken to last as long with the calls as without.

use super::allocation::Allocation;
use super::kernels::{BLOCK_BYTES, Kernels};
use crate::cuda::BorrowedStream;
use crate::cuda::driver::device_attribute;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::CUdevice_attribute;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Whether a flush is the last before an interval, or is in it.
#[derive(Clone, Copy)]
pub enum Flush {
    Before,
    Inside,
}

pub struct CacheFlusher<'a> {
    buffer: Allocation<'a>,
    blocks: u32,
    /// It has a pair of mapped words for each kind of flush, apart from other threads' flushers.
    first_pair: usize,
}

impl<'a> CacheFlusher<'a> {
    pub fn new(stream: BorrowedStream<'a>) -> Result<Self> {
        static NEXT_PAIR: AtomicUsize = AtomicUsize::new(0);
        let _entered = stream.enter_context()?;
        let cache = device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
        // The cache does not evict in strict order, so writing its own size would not be enough.
        let blocks = (2 * cache as usize).div_ceil(BLOCK_BYTES).max(2);
        let bytes = blocks * BLOCK_BYTES + size_of::<[u64; 2]>();
        let buffer = Allocation::new(stream, bytes).map_err(explain)?;
        let first_pair = NEXT_PAIR.fetch_add(2, Ordering::Relaxed);
        Ok(Self { buffer, blocks: blocks as u32, first_pair })
    }

    /// In a graph, a memset would take another time beside a kernel than beside another memset.
    pub fn queue(&self, kernels: &Kernels<'_>, flush: Flush) -> Result<()> {
        let pair = self.first_pair + flush as usize;
        // SAFETY: the buffer has that size, and freeing it waits for the work that uses it.
        unsafe { kernels.overwrite(self.buffer.address, self.blocks, pair) }
    }

    /// Returns the seconds that the flushes in a finished interval have timed.
    pub fn seconds_inside(&self, kernels: &Kernels<'_>) -> f64 {
        let [before, inside] = [Flush::Before, Flush::Inside]
            .map(|flush| kernels.time_overwriting(self.first_pair + flush as usize));
        inside.wrapping_sub(before) as f64 / 1e9
    }
}

fn explain(error: Error) -> Error {
    if error.kind() != ErrorKind::OutOfMemory {
        return error;
    }
    let advice = "emptying the L2 cache takes a buffer of twice its size; free some memory, or turn cold_l2 off";
    error.explained(ErrorKind::OutOfMemory, advice)
}
