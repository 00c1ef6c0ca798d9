//! The thread that collects, so that launching threads need not.
//!
//! It alone renews the clocks and lets go of finished stamps. Both can block in the driver, so it
//! does them outside the locks that a report of a stall needs.

use super::state::State;
use crate::wait::threads::DriverAccess;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(10);
/// After a round with this many scopes the next comes sooner, before the pool of events runs dry.
const BUSY_ROUND: usize = 128;
const BUSY_PERIOD: Duration = Duration::from_millis(1);
/// Waking the thread costs a launching thread a system call, so it outlasts short gaps.
const STAY_AWAKE: Duration = Duration::from_millis(50);

pub(super) fn run(state: &State) {
    let (activity, never_cancelled) = (&state.activity, AtomicBool::new(false));
    let (mut calls, mut period, mut last_work) = (0, PERIOD, Instant::now());
    while activity.wait_until_awake(calls, &never_cancelled) {
        let Some(driver_access) = DriverAccess::begin() else { return };
        calls = activity.calls();
        state.devices().iter().for_each(|device| device.renew_clocks());
        activity.answer(calls);
        let host_scopes = state.collect().host_scopes;
        let stamps = state.progress().take_finished_stamps();
        let scopes = host_scopes + stamps.len() / 2;
        drop((stamps, driver_access));

        period = if scopes >= BUSY_ROUND { BUSY_PERIOD } else { PERIOD.min(2 * period) };
        if scopes > 0 || state.has_work() {
            last_work = Instant::now();
        }
        if last_work.elapsed() < STAY_AWAKE {
            activity.pause(period, Some(calls), &never_cancelled);
        } else {
            activity.sleep_unless(|| state.has_work());
        }
    }
}
