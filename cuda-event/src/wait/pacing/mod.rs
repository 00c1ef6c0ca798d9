//! Decides when to poll pending work, from how long such work took before.

#[cfg(test)]
#[cfg_attr(loom, allow(dead_code))]
pub mod fakes;
mod forecast;
mod history;
mod pacer;
mod policy;
mod polling;
mod source;
mod steps;

pub use history::{Position, StreamHistory};
pub use pacer::{Pacer, TASK_SLICE, WaitedBy, rest_after, sleep_for_age, spacing};
pub use policy::WaitPolicy;
pub use polling::poll_in_rounds;
pub use source::{Sealed, Source, both, first_finished};
pub use steps::{Key, StepHistory};
