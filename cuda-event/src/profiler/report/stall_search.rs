//! Finds what has stalled or faulted, and reports each stall once.
//!
//! One stall soon stops other tracks too, which wait for it on the device or on the host. So the lane
//! that is most to blame is reported, and the others are part of that stall for as long as it lasts.
//! A track that finishes a span after the report does not depend on that stall, and can have its own.

use super::stall::{Stall, StallWatch};
use super::stream_asker::StreamAsker;
use super::suspect::{Blame, Suspect};
use super::wording;
use crate::os::lock::unpoisoned;
use crate::profiler::collect::Pipeline;
use crate::profiler::follow::{DeviceProgress, Lane, Progress};
use crate::profiler::model::{Label, SharedTimeline};
use crate::stall::Watch;
use crate::timeline::DeviceId;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// More stalls than this at once say nothing new, and would flood the log.
const MAX_OPEN_STALLS: usize = 4;
/// Lanes that stop together reach the limit at slightly different times. So every lane that has been
/// still for this share of the limit is compared, and the report waits for the one most to blame.
const NEARLY_DUE: f64 = 0.9;

/// How far a lane has got. A lane with the same position at two looks has not moved between them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Position {
    last_move: u64,
    /// The move at which a stream's track last finished a span, or zero for a replay. A stream that
    /// runs one graph after another passes no boundary of its own, and only this shows it moving.
    last_span: u64,
}

/// A stall that has been reported, and has not ended.
struct OpenStall {
    /// `None` for a silence.
    position: Option<Position>,
    blame: Blame,
    since: Duration,
    moves_at_report: u64,
    label: Option<Arc<Label>>,
    place: String,
}

pub(crate) struct StallSearch {
    pub watch: Watch,
    wanted: StallWatch,
    asker: StreamAsker,
    suspects: HashMap<Position, Suspect>,
    open: Vec<OpenStall>,
    faulted: HashSet<DeviceId>,
    moves_at_last_look: u64,
    /// Since when no track has had a scope.
    silent_since: Duration,
}

struct Located<'a> {
    position: Position,
    device: &'a DeviceProgress,
    lane: Lane<'a>,
}

impl StallSearch {
    pub fn new(wanted: StallWatch) -> Self {
        Self {
            watch: Watch::new(wanted.limit),
            wanted,
            asker: StreamAsker::default(),
            suspects: HashMap::new(),
            open: Vec::new(),
            faulted: HashSet::new(),
            moves_at_last_look: 0,
            silent_since: Duration::ZERO,
        }
    }

    pub fn needs_looks_while_idle(&self) -> bool {
        self.wanted.silence || !self.open.is_empty()
    }

    pub fn look(&mut self, pipeline: &Pipeline) -> Vec<Stall> {
        let progress = &*pipeline.advance();
        let now = self.watch.tick();
        let lanes = lanes_of(progress);
        let mut stalls = self.new_faults(progress);
        stalls.extend(self.ended_stalls(progress, &lanes, pipeline.is_enabled(), now));

        let mut known = std::mem::take(&mut self.suspects);
        for Located { position, lane, .. } in &lanes {
            let mut suspect = known.remove(position).unwrap_or_else(|| Suspect::new(now));
            suspect.update(*lane, now, self.wanted.limit, |earlier| {
                self.asker.ask(shares_of(pipeline, *lane).into_iter().next(), earlier)
            });
            self.suspects.insert(*position, suspect);
        }
        stalls.extend(self.new_stall(pipeline, progress, &lanes, now));

        let is_silent = lanes.is_empty() && pipeline.is_enabled() && self.faulted.is_empty();
        if !is_silent || self.moves_at_last_look != progress.findings.moves {
            self.moves_at_last_look = progress.findings.moves;
            self.silent_since = now;
        }
        stalls.extend(self.new_silence(progress, now));
        stalls
    }

    fn new_faults(&mut self, progress: &Progress) -> Vec<Stall> {
        let devices = progress.devices.iter();
        let faults = devices.filter_map(|it| Some((it.device.id, it.fault.as_ref()?)));
        let new = faults.filter(|(device, _)| self.faulted.insert(*device));
        let stalls: Vec<_> = new.map(|(_, it)| wording::fault(&self.watch, progress, it)).collect();
        if !stalls.is_empty() {
            // A stall that ends in a fault has not come right.
            self.open.clear();
        }
        stalls
    }

    fn ended_stalls(
        &mut self,
        progress: &Progress,
        lanes: &[Located<'_>],
        is_enabled: bool,
        now: Duration,
    ) -> Vec<Stall> {
        let has_moved = |stall: &OpenStall| progress.findings.moves > stall.moves_at_report;
        let goes_on = |stall: &OpenStall| match stall.position {
            Some(position) => lanes.iter().any(|it| it.position == position),
            None => !has_moved(stall),
        };
        let (open, gone): (Vec<_>, Vec<_>) = self.open.drain(..).partition(goes_on);
        self.open = open;
        if !gone.is_empty() {
            // The lanes that waited for it need time to move.
            self.suspects.clear();
        }
        // Switching the profiler off forgets the replays, although they have not moved.
        let ended = gone.into_iter().filter(|stall| is_enabled || has_moved(stall));
        ended.map(|it| wording::ended(&self.watch, it.label, &it.place, now - it.since)).collect()
    }

    fn new_stall(
        &mut self,
        pipeline: &Pipeline,
        progress: &Progress,
        lanes: &[Located<'_>],
        now: Duration,
    ) -> Option<Stall> {
        let nearly_due = self.wanted.limit.as_secs_f64() * NEARLY_DUE;
        let candidates = lanes.iter().filter_map(|located| {
            let suspect = &self.suspects[&located.position];
            let (blame, age) = suspect.blame(located.lane, now);
            let is_wanted = self.wanted.host || blame != Blame::Host;
            let is_new = is_wanted && !self.is_part_of_a_stall(progress, located, blame);
            (is_new && age.as_secs_f64() >= nearly_due).then_some((blame, age, suspect, located))
        });
        let (blame, age, suspect, &Located { position, device, lane }) =
            candidates.max_by_key(|(blame, age, ..)| (*blame, *age))?;
        if age < self.wanted.limit || suspect.is_in_doubt(lane, now) {
            return None;
        }
        let may_be_working = suspect.may_be_working(lane);
        let mut shares = shares_of(pipeline, lane).into_iter().filter(|_| !lane.is_replay());
        let waypoint = shares.find_map(|it| it.waypoints.last_passed_in(lane.label.id));
        let stuck = wording::Stuck { device, lane, age, may_be_working, waypoint };
        let stall = wording::stuck(&self.watch, progress, stuck, blame.cause(age));
        self.open.push(OpenStall {
            position: Some(position),
            blame,
            since: now - age,
            moves_at_report: progress.findings.moves,
            label: stall.label.clone(),
            place: wording::place(lane.label, stall.scope()),
        });
        Some(stall)
    }

    fn is_part_of_a_stall(&self, progress: &Progress, located: &Located<'_>, blame: Blame) -> bool {
        let history = progress.findings.tracks.of(located.lane.label);
        let last_span = history.map_or(0, |history| history.last_move);
        self.open.len() == MAX_OPEN_STALLS
            || self.open.iter().any(|stall| {
                // A stuck host does not keep the device from finishing what it has.
                let may_be_the_cause = stall.blame != Blame::Host || blame <= Blame::HostOrDevice;
                let is_same = stall.position == Some(located.position) && stall.blame == blame;
                is_same || may_be_the_cause && last_span <= stall.moves_at_report
            })
    }

    fn new_silence(&mut self, progress: &Progress, now: Duration) -> Option<Stall> {
        let since = self.silent_since;
        let is_due =
            self.wanted.silence && now - since >= self.wanted.limit && self.open.is_empty();
        let stall = is_due.then(|| wording::silence(&self.watch, progress, now - since))?;
        self.open.push(OpenStall {
            position: None,
            blame: Blame::Host,
            since,
            moves_at_report: progress.findings.moves,
            label: stall.label.clone(),
            place: "with no scope".into(),
        });
        Some(stall)
    }
}

fn shares_of(pipeline: &Pipeline, lane: Lane<'_>) -> Vec<Arc<SharedTimeline>> {
    let track = lane.label.track.as_ref();
    track.map(|it| unpoisoned(pipeline.tracks.lock()).shares(&it.key)).unwrap_or_default()
}

/// Leaves out a stream while a replay is under way on its track, since the replay's lane can name the
/// scope inside the graph.
fn lanes_of(progress: &Progress) -> Vec<Located<'_>> {
    let all = progress.devices.iter().flat_map(|device| device.lanes().map(move |it| (device, it)));
    let mut replaying = HashSet::new();
    let mut lanes = Vec::new();
    // A device lists its replays first.
    for (device, lane) in all {
        let track = lane.label.track_index();
        if lane.is_replay() {
            replaying.insert(track);
            lanes.push(Located {
                position: Position { last_move: lane.last_move, last_span: 0 },
                device,
                lane,
            });
        } else if !replaying.contains(&track) {
            let last_span = progress.findings.tracks.of(lane.label).map_or(0, |it| it.last_move);
            let position = Position { last_move: lane.last_move, last_span };
            lanes.push(Located { position, device, lane });
        }
    }
    lanes
}
