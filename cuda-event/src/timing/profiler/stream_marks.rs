//! Follows one stream through the starts and ends of its scopes.

use super::clock::{Anchor, Moment, STATED_ERROR};
use super::findings::Findings;
use super::label::Label;
use super::open_scopes::OpenScopes;
use super::span::{Ending, Span};
use crate::backend::Stamp;
use crate::error::{ErrorKind, Result};
use crate::timing::interval;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

/// One end of a scope. The start is sent at once, since the host may hang before it ends the scope.
pub(super) struct Mark {
    pub label: Arc<Label>,
    pub stamp: Stamp,
    pub kind: MarkKind,
}

pub(super) enum MarkKind {
    Start,
    End(Ending),
    /// The end could not be recorded. The stamp is the start's, and says which stream is meant.
    Abandoned,
}

pub(super) struct StreamMarks {
    /// Not yet reached by the device. They finish in order, so only the first is asked about.
    pub queued: VecDeque<Mark>,
    pub open: OpenScopes<Stamp>,
}

impl StreamMarks {
    pub fn new(first: Mark) -> Self {
        Self { queued: [first].into(), open: OpenScopes::new() }
    }

    /// Returns any stamp of the stream, or `None` if there is nothing left to follow.
    pub fn any_stamp(&self) -> Option<&Stamp> {
        let open = || self.open.0.values().next().map(|scope| &scope.start);
        self.queued.front().map(|mark| &mark.stamp).or_else(open)
    }

    /// Takes the marks that the device has reached, and adds to `ended` for each scope that ends.
    ///
    /// It fails only for a device fault, and leaves what is unfinished in place for the report.
    pub fn advance(
        &mut self,
        anchor: Option<&Anchor>,
        findings: &mut Findings,
        ended: &mut usize,
    ) -> Result<()> {
        while let Some(mark) = self.queued.front() {
            let reached = match mark.kind {
                MarkKind::Abandoned => Ok(true),
                _ => mark.stamp.completion().is_complete(),
            };
            match reached {
                Ok(false) => break,
                Err(fault) if fault.kind() == ErrorKind::DeviceFault => return Err(fault),
                _ => {}
            }
            if let Some(mark) = self.queued.pop_front() {
                *ended += usize::from(!matches!(mark.kind, MarkKind::Start));
                self.take(mark, reached.map(drop), anchor, findings);
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        Mark { label, stamp, kind }: Mark,
        outcome: Result<()>,
        anchor: Option<&Anchor>,
        findings: &mut Findings,
    ) {
        let place = |stamp: &Stamp| anchor?.place(stamp);
        if let MarkKind::Start = kind {
            if let Err(error) = outcome {
                findings.drop_scope(error);
                return findings.finished_stamps.push(stamp);
            }
            let started = Moment::between(label.began, Instant::now()).or_surer(place(&stamp));
            return self.open.open(label.id, label, started, stamp);
        }
        // A scope that is not open was counted as dropped when its start failed.
        if let Some(mut scope) = self.open.0.remove(&label.id) {
            if let MarkKind::End(ending) = kind {
                if scope.started.error > STATED_ERROR {
                    scope.started = scope.started.or_surer(place(&scope.start));
                }
                let length = || interval::length(&scope.start, &stamp, "Profiler::collect");
                match outcome.and_then(|()| length()) {
                    Ok(length) => findings.add(Span::on_device(
                        label.id,
                        &scope,
                        length,
                        ending,
                        findings.epoch,
                    )),
                    Err(error) => findings.drop_scope(error),
                }
            } else {
                findings.dropped += 1;
            }
            findings.finished_stamps.push(scope.start);
        }
        findings.finished_stamps.push(stamp);
    }

    /// Counts every unfinished scope as dropped, and returns how many of them the host had ended.
    pub fn abandon(self, findings: &mut Findings) -> usize {
        let starts = self.queued.iter().filter(|mark| matches!(mark.kind, MarkKind::Start)).count();
        let ended = self.queued.len() - starts;
        findings.dropped += (starts + self.open.0.len()) as u64;
        findings.finished_stamps.extend(self.queued.into_iter().map(|mark| mark.stamp));
        findings.finished_stamps.extend(self.open.0.into_values().map(|scope| scope.start));
        ended
    }
}
