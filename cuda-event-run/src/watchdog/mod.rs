//! The thread that explains a hang. It reads only our notes, and makes no driver call.

mod abort;
mod dump;
mod search;
mod thread;
mod wording;

pub use abort::wait_if_aborting;
pub use dump::Dump;
pub use search::Search;
pub use thread::run;
