//! Finds what a wait for all of a profiler's scopes must wait for.
//!
//! Most scopes have recorded their ends. A stream that may hold others is marked now: one on which a
//! scope was dropped while the profiler was off, and any of a device that has captured scopes.

use super::scope_end::ScopeEnd;
use super::track::Track;
use crate::error::{Error, ErrorKind, Result};
use crate::os::lock::unpoisoned;
use crate::os::threads::{self, DriverAccess};
use crate::profiler::collect::Pipeline;
use crate::profiler::model::{EndPoint, LiveTrack, SharedTimeline};
use crate::text::Plain;
use crate::timeline::Timeline;
use crate::wait::Limit;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const CALL: &str = "Profiler::wait_for_stream_scopes";
/// A stream cannot be marked during its capture, and a longer one may be the caller's own.
const CAPTURE_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_micros(200);
/// How often a wait looks at its limit while another thread is marking.
const CHECK_EVERY: Duration = Duration::from_millis(10);
/// Even a wait with no time to spare gives the thread that marks this long to start.
const MIN_TIME_TO_MARK: Duration = Duration::from_millis(100);

/// `lend` gives tracks whose streams cannot be shared, but are known to be alive. It is called after
/// the tracks have been listed, so that it can give every one of them.
pub fn pending_ends<T: Timeline>(
    pipeline: &Pipeline,
    timeout: Duration,
    should_stop: Option<fn() -> bool>,
    lend: impl FnOnce() -> Vec<Arc<Track<T>>>,
) -> Result<Vec<ScopeEnd>> {
    pipeline.advance().take_failure()?;
    let mut points = mark_streams(pipeline, timeout, should_stop, lend)?;
    // These come last, since a note is cleared only once its mark can be found here.
    let mut progress = pipeline.advance();
    progress.take_failure()?;
    points.extend(progress.unfinished_ends().cloned().map(EndPoint::Recorded));
    drop(progress);
    points.extend(pipeline.unrecorded_ends.unfinished()?);
    Ok(points.into_iter().map(|point| ScopeEnd { id: None, point }).collect())
}

fn mark_streams<T: Timeline>(
    pipeline: &Pipeline,
    timeout: Duration,
    should_stop: Option<fn() -> bool>,
    lend: impl FnOnce() -> Vec<Arc<Track<T>>>,
) -> Result<Vec<EndPoint>> {
    let _listing = unpoisoned(pipeline.tracks.lock()).begin_listing();
    let tracks = tracks_to_mark(pipeline);
    let lent = if tracks.iter().any(|it| it.shares.is_empty()) { lend() } else { Vec::new() };
    let (mut points, mut elsewhere) = (Vec::new(), Vec::new());
    for LiveTrack { label, shares } in tracks {
        let mut unmarked = label.unmarked.streams();
        let lent = lent.iter().find(|track| track.index() == label.index);
        let is_reached = lent.is_some() || !shares.is_empty();
        unmarked.retain(|stream| *stream != label.stream_number());
        // A graph may have been launched on any track of a device that has captured scopes.
        if !is_reached || !unmarked.is_empty() {
            return Err(out_of_reach(&label.key.name));
        }
        if let Some(track) = lent.filter(|_| shares.is_empty()) {
            points.push(between_captures(|| track.mark())?);
        } else if label.key.is_per_thread {
            mark_shared(&shares, |point| points.push(point))?;
        } else {
            elsewhere.push(shares);
        }
    }
    let deadline = Instant::now().checked_add(timeout.max(MIN_TIME_TO_MARK));
    points.extend(mark_on_another_thread(pipeline, elsewhere, Limit::new(deadline, should_stop))?);
    let lost = unpoisoned(pipeline.tracks.lock()).take_lost();
    lost.map_or(Ok(points), |name| Err(out_of_reach(&name)))
}

fn tracks_to_mark(pipeline: &Pipeline) -> Vec<LiveTrack> {
    let mut tracks = unpoisoned(pipeline.tracks.lock()).live();
    let progress = pipeline.progress();
    tracks.retain(|LiveTrack { label, .. }| {
        let device = label.key.device.and_then(|id| progress.find_device(id));
        device.is_some_and(|device| device.replay_log.get().is_some())
            || !label.unmarked.streams().is_empty()
    });
    tracks
}

/// A record can block behind a hung kernel, and the caller has a time limit to keep.
fn mark_on_another_thread(
    pipeline: &Pipeline,
    tracks: Vec<Vec<Arc<SharedTimeline>>>,
    mut limit: Limit,
) -> Result<Vec<EndPoint>> {
    let mut points = Vec::new();
    if tracks.is_empty() {
        return Ok(points);
    }
    // Otherwise each wait that gives up during a hang would leave a thread behind.
    while unpoisoned(pipeline.late_marking.lock()).as_ref().is_some_and(|it| !it.is_finished()) {
        limit.check(Instant::now())?;
        std::thread::sleep(CHECK_EVERY);
    }
    let (sender, marks) = mpsc::channel();
    let thread = threads::spawn("cuda-event-ask", move || {
        let _access = DriverAccess::begin()
            .ok_or_else(|| Error::new(ErrorKind::Interrupted, CALL, "the process is exiting"))?;
        tracks.iter().try_for_each(|shares| mark_shared(shares, |point| _ = sender.send(point)))
    })?;
    loop {
        match marks.recv_timeout(CHECK_EVERY) {
            Ok(point) => points.push(point),
            Err(RecvTimeoutError::Timeout) => {
                if let Err(error) = limit.check(Instant::now()) {
                    *unpoisoned(pipeline.late_marking.lock()) = Some(thread);
                    return Err(error);
                }
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| points)
}

/// Marks a track through any of its shares. If all are revoked, they have left marks of their own.
fn mark_shared(shares: &[Arc<SharedTimeline>], mut take: impl FnMut(EndPoint)) -> Result<()> {
    let mut pass_on = |marked: Result<Option<EndPoint>>| Ok(marked?.map(&mut take));
    between_captures(|| shares.iter().find_map(|it| it.mark(&mut pass_on)).unwrap_or(Ok(Some(()))))
}

fn between_captures<T>(mut mark: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < CAPTURE_PATIENCE {
        match mark()? {
            Some(marked) => return Ok(marked),
            None => std::thread::sleep(RETRY_EVERY),
        }
    }
    let advice = "a track's stream is being captured, so its earlier work cannot be marked; \
                  end the capture first";
    mark()?.ok_or_else(|| Error::new(ErrorKind::Capturing, CALL, advice))
}

fn out_of_reach(track: &str) -> Error {
    let advice = format!(
        "the track \"{}\" may have scopes that were captured, or that ended without a mark, as they do \
         while the profiler is off, and its stream is only borrowed, gone or another thread's; \
         wait for a marker on that stream instead, or keep a track on a stream that can be shared",
        Plain(track)
    );
    Error::new(ErrorKind::InvalidArgument, CALL, advice)
}
