//! `--abort`: names the running kernel, and ends the process.

use super::dump::Dump;
use super::wording::demangled;
use cuda_event::hang::{Report, Watch};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// `timeout` gives the same status.
const STATUS: i32 = 124;
/// The process ends by then even if a write blocks, or a file system hangs.
const MAX_TIME: Duration = Duration::from_secs(30);

static IS_ABORTING: AtomicBool = AtomicBool::new(false);

/// The dump kills the context. A thread that learned of that would blame the wrong thing, or end
/// the process before the report is complete.
#[inline]
pub fn wait_if_aborting() {
    while IS_ABORTING.load(SeqCst) {
        std::thread::sleep(MAX_TIME);
    }
}

pub fn abort(watch: &Watch, stall: &Report, dump: Option<Dump>) -> ! {
    IS_ABORTING.store(true, SeqCst);
    let _ = std::thread::Builder::new().spawn(|| {
        std::thread::sleep(MAX_TIME);
        exit()
    });
    stall.print();
    let kernels = dump.ok_or_else(|| "the program has changed the dump's variables".into());
    let report = |finding: &str| watch.report(format!("exiting with status {STATUS}: {finding}"));
    match kernels.and_then(Dump::running_kernels) {
        Ok(kernels) if kernels.is_empty() => {
            report("no kernel is running, so the wait is for a copy, a value or another process")
        }
        Ok(kernels) => {
            report("the device is stuck").list("running", kernels.iter().map(|it| demangled(it)))
        }
        Err(cause) => report(&format!("the running kernel is unknown, since {cause}")),
    }
    .print();
    exit()
}

fn exit() -> ! {
    // SAFETY: it may be called at any time. Exit handlers could wait for the device for ever.
    unsafe { libc::_exit(STATUS) }
}
