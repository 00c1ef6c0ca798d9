//! The thread that explains a stall, a fault or a silence. It reads our notes, and asks the driver
//! nothing until a context has died.

mod abort;
mod causes;
mod describe;
mod dump;
mod dump_file;
mod reporter;
mod requests;
mod search;
mod silence;
mod thread;
mod threads;

pub use abort::wait_if_aborting;
pub use describe::{name_of, plain_name};
pub use dump::fail_if_dumped;
pub use requests::{check_for_fault, finish};
pub use thread::start;
pub use threads::{Activity, Target, ThreadNote};
