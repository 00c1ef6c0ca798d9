//! Asks live processes where they stand, and names the rank that holds a job up.
//!
//! A question is a folder, and an answer is a file in it. Each process looks for that folder now
//! and then, so it holds no descriptor, and a forked child has no thread with which to answer. The
//! folder is in shared memory and lasts only as long as the question, unless `--reports` names one.
//!
//! A module imports only those above it in this list.

mod files;
mod times;

mod processes;

mod job;

mod stored;

mod place;
mod survey;

mod peer_waits;
mod tally;

mod blame;

mod verdict;

mod folder;

mod roster;

mod judge;

mod member;

pub mod explain;
pub mod status;

pub use job::Job;
pub use member::{Member, Outcome};
pub use processes::Entry;
pub use stored::Answer;
