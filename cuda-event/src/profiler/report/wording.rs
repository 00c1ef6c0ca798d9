//! Fills in a `Stall`, and words its report.

use super::stall::{Stall, StallCause};
use crate::error::ErrorCode;
use crate::profiler::follow::{DeviceProgress, Fault, Lane, Progress};
use crate::profiler::model::{Label, Running};
use crate::stall::{Watch, can_show_late};
use crate::sys::CUresult;
use std::sync::Arc;
use std::time::Duration;

/// What is known of a lane that has not moved.
pub(super) struct Stuck<'a> {
    pub device: &'a DeviceProgress,
    pub lane: Lane<'a>,
    pub age: Duration,
    pub may_be_working: bool,
    pub waypoint: Option<Arc<str>>,
}

pub(super) fn stuck(
    watch: &Watch,
    progress: &Progress,
    stuck: Stuck<'_>,
    cause: StallCause,
) -> Stall {
    let Stuck { device, lane, age, may_be_working, waypoint } = stuck;
    let now = progress.asked;
    let mut scope = lane.innermost(now);
    let mut doubt = "";
    if let Some((name, outer)) = waypoint.and_then(|name| Some((name, scope.take()?))) {
        // A waypoint marks no end.
        (scope, doubt) = (Some(outer.after_waypoint(&name)), " or just after it");
    }
    let place = place(lane.label, scope.as_ref()) + doubt;
    let thread = thread_of(lane.label);
    let headline = match cause {
        StallCause::StuckHost => format!(
            "stall: the host is stuck. For {age:.1?}, {thread} has stayed {place}, \
             where the device has finished all its work"
        ),
        StallCause::StuckHostOrDevice => {
            format!("stall: either the device or {thread} has been stuck for {age:.1?}, {place}")
        }
        _ if may_be_working => {
            format!(
                "stall: the device has been stuck, or busy without a break, for {age:.1?}, {place}"
            )
        }
        _ => format!("stall: the device has been stuck for {age:.1?}, {place}"),
    };
    let others = progress.devices.iter().flat_map(DeviceProgress::lanes);
    let others = others.filter(|other| other.last_move != lane.last_move);
    let report =
        watch.report(headline).list("also running", others.filter_map(|it| it.innermost(now)));
    let track = lane.label.track_index();
    let mut running = device.running(now);
    running.retain(|scope| scope.label.track_index() == track);
    let label = Some(lane.label.clone());
    let waiting = device.waiting(track);
    with_lists(Stall { cause, label, scope, running, waiting, finished: vec![], report }, progress)
}

pub(super) fn fault(watch: &Watch, progress: &Progress, fault: &Fault) -> Stall {
    let Fault { error, running, waiting } = fault.clone();
    let is_one_track =
        running.windows(2).all(|pair| pair[0].label.track_index() == pair[1].label.track_index());
    let label = running.last().map(|scope| &scope.label).or(waiting.first()).cloned();
    // With scopes running on several tracks, any of them may be to blame.
    let scope = running.last().filter(|_| is_one_track).cloned();
    let may_be_late =
        matches!(error.code(), Some(ErrorCode::Driver(code)) if can_show_late(CUresult(code)));
    let at = if may_be_late { "in or just before" } else { "in" };
    let report = match &scope {
        Some(scope) => watch.report(format_args!("device fault {at} {}: {error}", scope.place())),
        None => {
            watch.report(format!("device fault: {error}")).list("running", running.iter().rev())
        }
    };
    let cause = StallCause::Fault(error);
    with_lists(Stall { cause, label, scope, running, waiting, finished: vec![], report }, progress)
}

pub(super) fn silence(watch: &Watch, progress: &Progress, age: Duration) -> Stall {
    let last = progress.findings.tracks.latest().and_then(|history| history.recent.back());
    let label = last.map(|span| span.label.clone());
    let opener =
        label.as_ref().map(|label| format!(". The last was opened by {}", thread_of(label)));
    let opener = opener.unwrap_or_default();
    let report = watch.report(format_args!("stall: no scope has run for {age:.1?}{opener}"));
    let (running, waiting, finished) = Default::default();
    let cause = StallCause::Silence(age);
    with_lists(Stall { cause, label, scope: None, running, waiting, finished, report }, progress)
}

pub(super) fn ended(watch: &Watch, label: Option<Arc<Label>>, place: &str, age: Duration) -> Stall {
    let report = watch.report(format_args!("the stall has ended, after {age:.1?} {place}"));
    let (running, waiting, finished) = Default::default();
    Stall { cause: StallCause::Ended(age), label, scope: None, running, waiting, finished, report }
}

/// Says where on the label's track the device is.
pub(super) fn place(label: &Label, scope: Option<&Running>) -> String {
    let track = label.track_name().unwrap_or_default();
    scope.map_or_else(|| format!("between scopes on {track}"), |it| format!("in {}", it.place()))
}

fn thread_of(label: &Label) -> String {
    let number = label.thread_number.map(|number| format!(" {number}")).unwrap_or_default();
    let name = label.thread.name().map(|name| format!(" ({name})")).unwrap_or_default();
    format!("thread{number}{name}")
}

/// Adds what is waiting on the track, and what it finished last.
fn with_lists(mut stall: Stall, progress: &Progress) -> Stall {
    let history = stall.label.as_ref().and_then(|label| progress.findings.tracks.of(label));
    stall.finished = history.iter().flat_map(|history| &history.recent).cloned().collect();
    let finished = stall.finished().map(|(name, time)| format!("{name} ({time:.1?})"));
    let report = stall.report.clone().list("waiting", stall.waiting());
    stall.report = report.list("last finished", finished);
    stall
}
