//! The ground rules for calling the driver: its codes, its handles and the calling thread's state.

#[macro_use]
mod codes;
mod capture;
mod current;
mod handle;
mod host_memory;
mod identity;
mod owner;

pub use capture::{Relaxed, relax_this_thread};
pub use codes::{CAPTURED, check_driver, check_runtime, is};
pub use current::{Entered, current_context, current_device, device_attribute};
pub use handle::Handle;
pub use host_memory::MappedPages;
pub use identity::{context_id, refuse_query_if, was_reset};
pub use owner::{Owner, PeerContext};
