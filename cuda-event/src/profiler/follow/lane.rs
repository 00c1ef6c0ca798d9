//! A stream or a replay that has unfinished scopes, as a watchdog sees it.

use super::replay::Replay;
use super::stream::StreamProgress;
use crate::profiler::model::{Label, Running};
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Lane<'a> {
    /// Its innermost open scope, or else another of its scopes, which names its track.
    pub label: &'a Arc<Label>,
    /// It changes whenever the device moves on here, and no other lane has the same.
    pub last_move: u64,
    kind: Kind<'a>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Stream(&'a StreamProgress),
    Replay(&'a Replay),
}

impl<'a> Lane<'a> {
    pub(super) fn of_stream(stream: &'a StreamProgress) -> Option<Self> {
        let label =
            stream.open.innermost().or(stream.queued.front().map(|boundary| &boundary.label))?;
        Some(Self { label, last_move: stream.last_move, kind: Kind::Stream(stream) })
    }

    pub(super) fn of_replay(replay: &'a Replay) -> Self {
        let label = replay.open.innermost().unwrap_or(&replay.reached);
        Self { label, last_move: replay.last_move, kind: Kind::Replay(replay) }
    }

    pub fn is_replay(self) -> bool {
        matches!(self.kind, Kind::Replay(_))
    }

    pub fn is_in_a_scope(self) -> bool {
        match self.kind {
            Kind::Stream(stream) => !stream.open.is_empty(),
            Kind::Replay(replay) => !replay.open.is_empty(),
        }
    }

    /// Whether the device has yet to reach something that the host has queued. If not, the host has
    /// yet to end the open scopes, and only the stream itself can say whether it has work.
    pub fn has_queued_boundaries(self) -> bool {
        match self.kind {
            Kind::Stream(stream) => !stream.queued.is_empty(),
            Kind::Replay(_) => true,
        }
    }

    pub fn innermost(self, now: Instant) -> Option<Running> {
        match self.kind {
            Kind::Stream(stream) => stream.open.running(now).next_back(),
            Kind::Replay(replay) => replay.open.running(now).next_back(),
        }
    }
}
