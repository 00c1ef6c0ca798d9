#![doc = include_str!("../README.md")]

mod load;
#[macro_use]
mod macros;

pub use bindings::*;
pub use load::LoadError;

use load::{Missing, Unavailable};

/// Checks that a function of this crate can be called, and returns the entry point that it uses.
///
/// # Errors
///
/// Names the library or the symbol that is missing.
pub fn resolve(function: &str) -> Result<&'static str, LoadError> {
    load::resolve(bindings::ENTRIES, function)
}

impl Unavailable for CUresult {
    fn because(missing: Missing) -> Self {
        match missing {
            Missing::Library => Self::CUDA_ERROR_SHARED_OBJECT_INIT_FAILED,
            Missing::Symbol => Self::CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND,
        }
    }
}

impl Unavailable for cudaError_t {
    fn because(missing: Missing) -> Self {
        match missing {
            Missing::Library => Self::cudaErrorSharedObjectInitFailed,
            Missing::Symbol => Self::cudaErrorSharedObjectSymbolNotFound,
        }
    }
}

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(missing_debug_implementations)]
#[allow(clippy::too_many_arguments, clippy::undocumented_unsafe_blocks)]
mod bindings {
    #[cfg(generated)]
    include!(concat!(env!("OUT_DIR"), "/types.rs"));
    #[cfg(generated)]
    include!(concat!(env!("OUT_DIR"), "/functions.rs"));
    #[cfg(not(generated))]
    include!("bindings/types.rs");
    #[cfg(not(generated))]
    include!("bindings/functions.rs");

    // The headers define the rest with casts and renames, which bindgen does not follow.
    pub use self::cuGraphInstantiateWithFlags as cuGraphInstantiate;
    /// The default stream that synchronises with every blocking stream of its context.
    pub const CU_STREAM_LEGACY: CUstream = 1 as CUstream;
    /// The calling thread's own default stream.
    pub const CU_STREAM_PER_THREAD: CUstream = 2 as CUstream;
    /// The runtime's name for [`CU_STREAM_LEGACY`].
    pub const cudaStreamLegacy: cudaStream_t = CU_STREAM_LEGACY;
    /// The runtime's name for [`CU_STREAM_PER_THREAD`].
    pub const cudaStreamPerThread: cudaStream_t = CU_STREAM_PER_THREAD;
}
