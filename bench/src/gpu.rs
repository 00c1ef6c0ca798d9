//! What every section is given, and what it returns.

use cuda_event::Context;
use std::sync::Arc;

pub type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Every library's view of the one primary context.
pub struct Gpu {
    pub ctx: Context,
    pub kernels: support::Kernels,
    pub cudarc: Arc<cudarc::driver::CudaContext>,
    pub cuda_core: Arc<cuda_core::Context>,
}
