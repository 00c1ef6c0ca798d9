//! What this project's other crates need from this one. It is not part of the API, and may change
//! in any release, since those crates are built from the same source tree.

pub use crate::benchmark::for_tuning;
pub use crate::cuda::driver::relax_this_thread;
pub use crate::cuda::keep_alive_until;
pub use crate::os::lock::unpoisoned;
pub use crate::os::shards::Shards;
pub use crate::os::threads::shielded;
pub use crate::profiler::summary_alone;
pub use crate::stall::{Report, Watch, can_show_late};
pub use crate::text::{Plain, shortened};
