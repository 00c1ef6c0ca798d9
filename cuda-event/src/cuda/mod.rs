//! The CUDA back end. It calls only libcuda.

#[macro_use]
pub mod driver;
pub mod capture;
pub mod context;
mod dependency;
pub mod event;
mod find_context;
pub mod gate;
pub mod graph;
#[cfg(any(feature = "cudarc-0_19", feature = "cuda-core-0_5"))]
mod interop;
pub mod kernels;
pub mod marker;
mod protect;
pub mod stream;
pub mod stream_ext;
mod stream_waits;
pub mod verdict;
mod whole_context;

pub use context::Context;
pub use dependency::Dependency;
pub use driver::{check_driver, check_runtime};
pub use event::{BorrowedEvent, Event, EventFlags, IpcHandle};
pub use gate::Gate;
pub use marker::{Marker, TimedMarker};
pub use protect::{Protected, keep_alive_until};
pub use stream::{AsStream, BorrowedStream, PerThreadStream, Stream};
pub use stream_ext::StreamExt;
