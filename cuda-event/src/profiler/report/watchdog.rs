//! The loop of a thread that looks for stalls. It makes no driver call that can block.

use super::stall::Stall;
use super::stall_search::StallSearch;
use crate::os::threads::{DriverAccess, shielded};
use crate::profiler::collect::Pipeline;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) fn watch(
    pipeline: &Pipeline,
    cancelled: &AtomicBool,
    mut search: StallSearch,
    mut report: impl FnMut(&Stall),
) {
    let activity = &pipeline.activity;
    let period = search.watch.period();
    let mut wakes = 0;
    while activity.goes_on(cancelled)
        && (search.needs_looks_while_idle() || activity.wait_until_awake(wakes, cancelled))
    {
        wakes = activity.wakes();
        activity.sleep(period, None, cancelled);
        pipeline.wait_for_clocks(period);
        let Some(driver_access) = DriverAccess::begin() else { return };
        let stalls = search.look(pipeline);
        drop(driver_access);
        for stall in stalls.iter().take_while(|_| !cancelled.load(Ordering::Relaxed)) {
            shielded(|| report(stall));
        }
    }
}
