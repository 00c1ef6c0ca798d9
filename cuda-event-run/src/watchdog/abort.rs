//! `--abort`: names the running kernel, and ends the process.

use super::dump;
use super::wording::demangled;
use crate::queues::{Context, Queue};
use crate::{output, sync};
use cuda_event::hang::Watch;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// `timeout` gives the same status.
const STATUS: i32 = 124;
/// The process ends by then even if a file system hangs.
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

pub fn abort(watch: &Watch, stuck: &[Arc<Queue>]) -> ! {
    IS_ABORTING.store(true, SeqCst);
    sync::spawn("cuda-event-exit", || {
        std::thread::sleep(MAX_TIME);
        exit()
    });
    let context = stuck.last().map(|queue| queue.context).or_else(|| Context::all().pop());
    let report = |finding: &str| watch.report(format!("exiting with status {STATUS}: {finding}"));
    output::print(match dump::running_kernels(context.map_or(0, |context| context.device)) {
        Ok(kernels) if kernels.is_empty() => {
            report("no kernel is running, so the wait is for a copy, a value or another process")
        }
        Ok(kernels) => {
            report("the device is stuck").list("running", kernels.iter().map(|it| demangled(it)))
        }
        Err(cause) => report(&format!("the running kernel is unknown, since {cause}")),
    });
    output::flush();
    exit()
}

fn exit() -> ! {
    // SAFETY: it may be called at any time. Exit handlers could wait for the device for ever.
    unsafe { libc::_exit(STATUS) }
}
