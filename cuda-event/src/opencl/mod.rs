//! OpenCL events, with one behaviour on every driver. The loader is opened at run time.
//!
//! An [`Event`] is a [`Completion`](crate::Completion), so it has deadlines, callbacks and
//! `.await`, and can share a list with CUDA markers.
//!
//! ```
//! use cuda_event::{Completion, opencl};
//!
//! let context = opencl::Context::first_available()?;
//! let user = opencl::UserEvent::new(&context)?;
//! let marker = opencl::Queue::new(&context)?.marker(&[user.event()])?;
//! assert!(!marker.is_complete()?);
//! user.complete()?;
//! marker.wait()?;
//! # Ok::<(), cuda_event::Error>(())
//! ```
//!
//! # Who keeps what alive
//!
//! You can drop contexts, queues and events in any order, because this crate keeps OpenCL's rules for you:
//!
//! | OpenCL says | So this crate |
//! | --- | --- |
//! | A handle may not be used after its last release, even if the object lives on. | makes each `Queue` and `UserEvent` hold its `Context`. |
//! | An event need not keep its context alive. | gives `ContextDestroyed` from `Event::context` if nothing holds the context, unless the driver is safe to ask, as PoCL, NVIDIA's and Intel's are. |
//! | A released queue is deleted when its commands finish. | flushes in a wait only if a `Queue` holds the queue. It flushes any other when its last `Queue` is dropped, or when `from_raw` or `retain_raw` takes its event. |
//! | Releasing a queue is undefined while a command waits for an unset user event. | releases the queue later, on the callback thread, once its own markers and barriers with wait lists have ended. |
//!
//! # One behaviour on every driver
//!
//! | Case | What drivers do | With this crate |
//! | --- | --- | --- |
//! | the callback of a failed event | it never runs, or reports success | it runs once, with `CommandFailed` |
//! | a callback's thread | any, even the caller's | the callback thread |
//! | waiting for a failed event | NVIDIA reports success | `CommandFailed` |
//! | the status of a failed command | Intel's CPU runtime says complete | `Status::Failed` |
//! | an event has no timestamps | NVIDIA gives zeros | `Untimed`, `NotFinished`, `CommandFailed` or `UserEvent` |
//! | the time when a marker was queued | Intel gives 0 | the next stage's time |
//! | setting a user event twice | NVIDIA allows it | it does not compile |
//! | a wait list from two contexts | NVIDIA allows it | `WrongContext` |
//! | queuing after a failed event | PoCL hangs | `CommandFailed` |
//! | a command fails before earlier ones end | on PoCL and Oclgrind, later ones overtake those | a later marker or barrier waits, or gives `CommandFailed` |
//! | releasing an unset user event | its dependents hang | they fail |
//! | flushing or releasing a queue behind an unset user event | Oclgrind hangs | it works |
//! | failing an event whose dependents were released, or just as their other work ends | PoCL 3.1 aborts | it works |
//! | the last release of a user event in its callback | PoCL 3.1 aborts | it works |
//! | calls from several threads | Oclgrind has no locks | this crate's calls take turns |
//! | relating device time to host time | it is unsupported | the profiler measures it |

#[macro_use]
mod api;
#[macro_use]
mod object;
mod blocked_commands;
mod codes;
mod context;
mod drivers;
mod enqueue;
mod event;
mod info;
mod keep_alive;
mod poll;
mod profiling;
mod queue;
mod raw;
mod registry;
mod user_event;

pub use context::Context;
pub use event::Event;
pub use info::{CommandType, Status};
pub use profiling::Timestamps;
pub use queue::{Queue, QueueFlags};
pub use user_event::UserEvent;
