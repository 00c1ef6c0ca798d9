//! Order, wait for and time GPU work, whichever library queued it.
//!
//! ```
//! use cuda_event::{Completion, Context, Stream, StreamExt};
//! use std::time::Duration;
//!
//! let ctx = Context::primary(0)?;
//! let (upload, compute) = (Stream::new(&ctx)?, Stream::new(&ctx)?);
//! compute.wait_event(upload.mark()?)?; // on the device
//! let done = compute.mark()?;
//! done.wait_timeout(Duration::from_secs(10))?; // or `done.await?`
//! # Ok::<(), cuda_event::Error>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | order streams | [`StreamExt`], [`Marker`], [`Event`], [`Gate`] |
//! | wait, with a deadline, a callback or `.await` | [`Completion`], [`Wait`] |
//! | wait as cheaply for anything else that can be polled | [`StepWaiter`] |
//! | time work | [`Timeline`], [`Benchmark`], [`Profiler`], with [`benchmark_types`] and [`profiler_types`] |
//! | use another library's streams | [`AsStream`], [`BorrowedStream`] |
//! | reach another process | `CounterWriter` and `CounterReader` on Linux, or [`IpcHandle`] |
//!
//! # Features
//!
//! | Feature | Gives |
//! | --- | --- |
//! | `bindgen`, `link` (default) | bindings from your toolkit, and a linked libcuda |
//! | neither | no build needs, and a driver loaded on first use; libraries should choose this |
//! | `static-cudart` | a statically linked runtime, for calls through [`sys`] |
//! | `tokio` | `tokio::attach`, which makes awaits as cheap as blocking waits |
//! | `opencl` | the `opencl` module |
//! | `trace` | Chrome trace JSON from a [`Profile`], and saving and loading one |
//! | `metrics` | the profiler's spans as histograms of that crate |
//! | `nvtx` | each scope as an NVTX range too; needs libclang |
//! | `serde` | serialising an [`IpcHandle`] |
//! | `cudarc-0_19`, `cuda-core-0_5` | those crates' streams and events |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, clippy::exhaustive_enums, clippy::exhaustive_structs)]

#[macro_use]
mod cuda;
mod benchmark;
pub mod benchmark_types;
#[cfg(target_os = "linux")]
mod counter;
mod error;
mod identity;
#[doc(hidden)]
pub mod internal;
#[cfg(feature = "opencl")]
pub mod opencl;
mod os;
pub mod prelude;
mod profiler;
pub mod profiler_types;
mod stall;
mod text;
mod timeline;
#[cfg(feature = "tokio")]
pub mod tokio;
mod wait;

pub use benchmark::{Benchmark, Measurement, Method, Stop};
#[cfg(target_os = "linux")]
pub use counter::{CounterReader, CounterWriter, Reaching};
pub use cuda::{
    AsStream, BorrowedEvent, BorrowedStream, Context, Dependency, Event, EventFlags, Gate,
    IpcHandle, Marker, PerThreadStream, Protected, Stream, StreamExt, TimedMarker, check_driver,
    check_runtime,
};
pub use cuda_event_sys as sys;
pub use error::{Error, ErrorCode, ErrorKind};
pub use profiler::{HostScope, Profile, Profiler, Scope, ScopeEnd, Span, Summary, Track};
pub use timeline::{Timeline, Timing, TimingFuture};
pub use wait::{
    Completion, StepWaiter, Wait, WaitFuture, WaitPolicy, wait_all, wait_all_async, wait_any,
    wait_any_async,
};
