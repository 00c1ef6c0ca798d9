//! What timing needs of CUDA.

mod cache_flusher;

pub(crate) use cache_flusher::CacheFlusher;
