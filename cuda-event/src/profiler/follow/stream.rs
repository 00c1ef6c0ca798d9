//! Follows one stream or queue through the starts and ends of its scopes.
//!
//! The device reaches them in order, so only the oldest is asked about. Asking is done by reading
//! its time, which succeeds only once the device has passed it. A query would be plainer, but it
//! takes a lock in the driver that slows launching threads. So we query only a boundary that gives
//! no time, and the last one, since only a query is sure to report a fault.

use super::findings::Findings;
use super::host_bound::HostBound;
use super::open_scopes::OpenScopes;
use crate::error::{Error, ErrorKind, Result};
use crate::profiler::inbox::{Boundary, BoundaryKind};
use crate::profiler::model::{Anchor, Moment, STATED_ERROR, Span};
use crate::timeline::Stamp;
use crate::wait::Completion;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// What the driver says of a boundary's stamp.
enum Reading {
    /// Where the start is on the host's clock, if the driver could say.
    Start(Option<Moment>),
    /// The scope's length.
    End(Duration),
    /// The scope has lost its start or its end, so it has no time.
    NoSpan,
    Failed(Error),
}

pub(super) struct Start {
    stamp: Stamp,
    host_bound: HostBound,
}

#[derive(Default)]
pub(super) struct StreamProgress {
    /// The boundaries that the device has not reached, oldest first.
    pub queued: VecDeque<Boundary>,
    pub open: OpenScopes<Start>,
    host_bound: HostBound,
    /// See `Findings::next_move`.
    pub last_move: u64,
}

impl StreamProgress {
    pub fn is_idle(&self) -> bool {
        self.queued.is_empty() && self.open.is_empty()
    }

    pub fn add(&mut self, boundary: Boundary, findings: &mut Findings) {
        if self.is_idle() {
            self.last_move = findings.next_move();
        }
        self.queued.push_back(boundary);
    }

    /// Takes the boundaries that the device has reached.
    ///
    /// It fails only for a device fault, and leaves what is unfinished in place for the report.
    pub fn advance(&mut self, anchor: Option<&Anchor>, findings: &mut Findings) -> Result<()> {
        while let Some(boundary) = self.queued.front() {
            let mut reading = self.read(boundary, anchor);
            let needs_query = match reading {
                // A wait for the profiler must still cover an end whose start has failed.
                Reading::NoSpan => matches!(boundary.kind, BoundaryKind::End(_)),
                Reading::Start(Some(_)) | Reading::End(_) => self.queued.len() == 1,
                Reading::Start(None) | Reading::Failed(_) => true,
            };
            if needs_query {
                reading = match boundary.stamp.is_complete() {
                    Ok(false) => break,
                    Ok(true) => self.read(boundary, anchor),
                    Err(fault) if fault.kind() == ErrorKind::DeviceFault => return Err(fault),
                    Err(_) if matches!(reading, Reading::NoSpan) => Reading::NoSpan,
                    Err(error) => Reading::Failed(error),
                };
            }
            self.take_oldest(reading, anchor, findings);
        }
        Ok(())
    }

    fn read(&self, boundary: &Boundary, anchor: Option<&Anchor>) -> Reading {
        match (&boundary.kind, self.open.get(&boundary.label)) {
            (BoundaryKind::Start(_), _) => {
                Reading::Start(anchor.and_then(|it| it.place(&boundary.stamp)))
            }
            (BoundaryKind::End(_), Some(scope)) => {
                let length = boundary.stamp.time_since(&scope.start.stamp, "Profiler::collect");
                length.map_or_else(Reading::Failed, Reading::End)
            }
            (BoundaryKind::End(_), None)
            | (BoundaryKind::Abandoned | BoundaryKind::Cancelled, _) => Reading::NoSpan,
        }
    }

    fn take_oldest(&mut self, reading: Reading, anchor: Option<&Anchor>, findings: &mut Findings) {
        let Some(Boundary { label, stamp, kind }) = self.queued.pop_front() else { return };
        self.last_move = findings.next_move();
        findings.ended_scopes += usize::from(!matches!(kind, BoundaryKind::Start(_)));
        if let (&Reading::Start(placed), &BoundaryKind::Start(queued)) = (&reading, &kind) {
            // Even with no anchor, the scope started between its queuing and now.
            let started = Moment::between(label.began, Instant::now()).or_surer(placed);
            let span = label.id;
            self.host_bound.pass(queued, started);
            return self.open.open(
                label,
                span,
                started,
                Start { stamp, host_bound: self.host_bound },
            );
        }
        let is_sampled = matches!(&kind, BoundaryKind::End(ending) if ending.is_sampled);
        let mut scope = self.open.close(&label, is_sampled);
        match (reading, kind, &mut scope) {
            (Reading::End(length), BoundaryKind::End(ending), Some(scope)) => {
                // The anchor may be better now than when the scope started.
                if scope.started.error > STATED_ERROR {
                    let placed = anchor.and_then(|anchor| anchor.place(&scope.start.stamp));
                    scope.started = scope.started.or_surer(placed);
                }
                self.host_bound
                    .pass(label.began + ending.host_duration, scope.started.later_by(length));
                let host_bound = self.host_bound.since(scope.start.host_bound, length);
                findings.add(Span { host_bound, ..scope.to_span(length, ending, findings.epoch) });
            }
            (_, BoundaryKind::Cancelled, _) => {}
            (Reading::Failed(error), ..) => {
                findings.dropped += 1;
                findings.error.get_or_insert(error);
            }
            // A scope that is not open was counted as dropped when its start failed.
            (_, _, scope) => findings.dropped += u64::from(scope.is_some()),
        }
        findings
            .finished_stamps
            .extend(scope.map(|scope| scope.start.stamp).into_iter().chain([stamp]));
    }

    /// Counts every unfinished scope as dropped, after a fault.
    pub fn abandon(self, findings: &mut Findings) {
        let starts = self
            .queued
            .iter()
            .filter(|boundary| matches!(boundary.kind, BoundaryKind::Start(_)))
            .count();
        findings.ended_scopes += self.queued.len() - starts;
        let open = self.open.into_starts().map(|start| start.stamp);
        findings.dropped += (starts + open.len()) as u64;
        findings
            .finished_stamps
            .extend(self.queued.into_iter().map(|boundary| boundary.stamp).chain(open));
    }
}
