//! `--abort`: ends the process after a report.
//!
//! It takes a dump of the device only with `--dump`. The driver can dump only a context that was made
//! with dumps enabled, and in such a context a fault gives the program another error.

use super::dump::Dumps;
use crate::{output, wording};
use cuda_event::internal::Watch;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// `timeout` gives the same status.
const STATUS: i32 = 124;

static IS_ABORTING: AtomicBool = AtomicBool::new(false);

/// Keeps a thread whose wait has just ended from going on, or exiting with another status.
#[inline]
pub fn wait_if_aborting() {
    while IS_ABORTING.load(SeqCst) {
        // SAFETY: this call has no conditions.
        unsafe { libc::pause() };
    }
}

/// The exit is certain from here on, though it may have to wait for the job's verdict.
pub fn begin() {
    IS_ABORTING.store(true, SeqCst);
}

pub fn has_begun() -> bool {
    IS_ABORTING.load(SeqCst)
}

pub fn exit(watch: &Watch, dumps: Option<Dumps>) -> ! {
    let dump = dumps.map(|mut dumps| dumps.request().map(|(dump, _)| dump));
    let report = watch.report(format_args!("exiting with status {STATUS}, as --abort asks"));
    output::print(report.lines(dump.iter().flat_map(wording::dump_lines)));
    output::flush();
    // SAFETY: it may be called at any time. Exit handlers could wait for the device for ever.
    unsafe { libc::_exit(STATUS) }
}
