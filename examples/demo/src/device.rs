//! What CUDA and OpenCL each give the pipeline.

use cuda_event::Timeline;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const CHUNKS: usize = 8;

/// What the pipeline needs from the library that owns the memory and the kernel.
pub trait Device {
    type Stream: Timeline;
    const CHUNK_WORDS: usize;
    const ROUNDS: u32;

    fn describe(&self) -> Result<String>;
    fn new_stream(&self) -> Result<Self::Stream>;
    /// Queues the upload, the kernel or the download for one chunk.
    fn queue(&self, stage: usize, chunk: usize, stream: &Self::Stream) -> Result<()>;
    /// The host's copy of all the chunks, which is uploaded and then overwritten.
    ///
    /// # Safety
    ///
    /// No stage may be running.
    unsafe fn data(&mut self) -> &mut [u32];
}
