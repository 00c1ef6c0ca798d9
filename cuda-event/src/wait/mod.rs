//! Every way to wait, written once against [`Source`]. Nothing here knows a driver.

mod blocking;
mod completion;
mod future;
mod last_uses;
mod limit;
mod options;
mod pacing;
mod parked;
mod reactor;
mod self_paced;
mod step_waiter;
#[cfg(all(feature = "tokio", target_os = "linux"))]
pub(crate) mod tokio_timer;

pub use completion::Completion;
pub(crate) use completion::{awaitable, delegate_completion};
pub use future::WaitFuture;
pub(crate) use last_uses::LastUses;
#[cfg(target_os = "linux")]
pub(crate) use last_uses::keep_until;
pub(crate) use limit::Limit;
pub use options::{Wait, wait_all, wait_all_async, wait_any, wait_any_async};
pub use pacing::WaitPolicy;
pub(crate) use pacing::{Key, Position, Sealed, Source, StepHistory, StreamHistory};
#[cfg(feature = "opencl")]
pub(crate) use reactor::on_complete;
pub(crate) use reactor::{
    before_callbacks, drop_after, drop_later, drop_off_reactor, start_callbacks,
};
pub use step_waiter::StepWaiter;
