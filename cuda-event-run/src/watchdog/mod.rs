//! The thread that explains a stall. It reads only our notes, and makes no driver call.

mod abort;
mod causes;
mod search;
mod thread;
mod threads;
mod wording;

pub use abort::wait_if_aborting;
pub use thread::{finish, start};
pub use threads::{Activity, Target, ThreadNote};
