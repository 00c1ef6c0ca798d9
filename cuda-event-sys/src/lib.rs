#![doc = include_str!("../README.md")]

mod load;
#[macro_use]
mod macros;

pub use bindings::*;
pub use load::{LoadError, resolve};

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]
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
