//! Device memory of the benchmark's own.

use crate::cuda::BorrowedStream;
use crate::cuda::driver::Relaxed;
use crate::error::Result;
use crate::sys::CUdeviceptr;

/// Freeing it waits for all the work in its context. Neither call harms another thread's capture.
pub struct Allocation<'a> {
    stream: BorrowedStream<'a>,
    pub address: CUdeviceptr,
}

impl<'a> Allocation<'a> {
    pub fn new(stream: BorrowedStream<'a>, bytes: usize) -> Result<Self> {
        let _entered = stream.enter_context()?;
        let _relaxed = Relaxed::enter()?;
        let mut address = 0;
        // SAFETY: the pointer is to a local, and a live context is current.
        unsafe { driver!(cuMemAlloc(&mut address, bytes)) }?;
        Ok(Self { stream, address })
    }

    /// Unlike a drop, this tells of an error.
    pub fn free(self) -> Result<()> {
        std::mem::ManuallyDrop::new(self).free_now()
    }

    fn free_now(&self) -> Result<()> {
        let entered = self.stream.enter_context();
        let relaxed = Relaxed::enter();
        // SAFETY: the memory is ours, and the borrowed stream keeps its context alive.
        let freed = unsafe { driver!(cuMemFree(self.address)) };
        relaxed.and(entered).and(freed)
    }
}

impl Drop for Allocation<'_> {
    fn drop(&mut self) {
        let _ = self.free_now();
    }
}
