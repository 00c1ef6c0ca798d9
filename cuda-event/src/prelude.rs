//! The traits, whose methods are most of the API.
//!
//! ```
//! use cuda_event::prelude::*;
//!
//! let stream = cuda_event::Stream::new(&cuda_event::Context::primary(0)?)?;
//! let ((), timing) = stream.time(|| ())?;
//! stream.mark()?.wait()?;
//! assert!(timing.is_complete()?);
//! # Ok::<(), cuda_event::Error>(())
//! ```

pub use crate::{AsStream, Completion, Dependency, StreamExt, Timeline};
