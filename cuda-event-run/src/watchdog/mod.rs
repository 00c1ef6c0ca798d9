//! The thread that explains a hang. It reads our notes, and calls the driver only to abort.

mod abort;
mod causes;
mod dump;
mod search;
mod thread;
mod threads;
mod wording;

pub use abort::wait_if_aborting;
pub use thread::{finish, start};
pub use threads::{Activity, Target, ThreadNote};
