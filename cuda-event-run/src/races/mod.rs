//! What `find-races` does inside the program: it queues delays before some of its launches.
//!
//! A *place* is a launch as the program's code knows it, such as one kernel from one Python stack.
//! Its id, and the choice at each *visit* of it, come from nothing that differs between two runs.
//!
//! A module imports only those above it in this list.

pub mod exchange;

mod choice;
mod holds;
mod kernel;
mod native;

mod places;

mod branches;

mod graphs;

mod delayer;

pub use delayer::Delayer;
pub use graphs::forget as forget_graph;
pub use kernel::load_once as load_kernel_once;
pub use places::Launch;
