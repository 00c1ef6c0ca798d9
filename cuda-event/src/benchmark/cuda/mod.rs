//! The parts of the benchmark that only CUDA has.

mod allocation;
mod cache_flusher;
mod graph_nodes;
mod kernels;
mod other_streams;
mod own_graph;
mod persisting;

pub use cache_flusher::{CacheFlusher, Flush};
pub use kernels::Kernels;
pub use other_streams::{OtherStreams, Overhang};
pub use own_graph::{BatchCapture, BatchGraph};
pub use persisting::NothingPersists;
