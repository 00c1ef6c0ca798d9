//! What is known of a scope on the host. It holds nothing of a driver, so profiles can keep it.

use super::arguments::Arguments;
use super::id::next_id;
use super::path::NameHash;
use super::thread::ScopeThread;
use super::track::TrackLabel;
use crate::os::lock::unpoisoned;
use crate::os::threads;
use crate::text::clip_name;
use std::borrow::Cow;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// What is fixed when a scope starts. All the replays of a captured scope share one.
#[derive(Debug)]
pub struct Label {
    pub id: u64,
    pub name: Cow<'static, str>,
    /// `None` for a host scope.
    pub track: Option<Arc<TrackLabel>>,
    pub thread: ScopeThread,
    /// The system's number for that thread. `None` for a host scope, and on other systems than Linux.
    pub thread_number: Option<NonZeroU32>,
    pub began: Instant,
    /// A copy of the scope's arguments so far, for reports while it runs.
    pub arguments: Mutex<Arguments>,
}

impl Label {
    pub fn now(name: Cow<'static, str>, track: Option<Arc<TrackLabel>>) -> Arc<Self> {
        Arc::new(Self {
            id: next_id(),
            name: clip_name(name),
            thread_number: track.as_ref().and_then(|_| threads::number()),
            track,
            thread: ScopeThread::current(),
            began: Instant::now(),
            arguments: Mutex::default(),
        })
    }

    pub fn arguments_so_far(&self) -> Arguments {
        unpoisoned(self.arguments.lock()).clone()
    }

    pub fn name_hash(&self) -> NameHash {
        NameHash::of(&self.name, self.track.is_some())
    }

    pub fn track_name(&self) -> Option<&str> {
        self.track.as_ref().map(|track| &*track.key.name)
    }

    pub fn track_index(&self) -> Option<usize> {
        self.track.as_ref().map(|track| track.index)
    }
}

/// What the host has added to a scope's label by the time that it ends the scope.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    pub host_duration: Duration,
    pub arguments: Arguments,
    /// The ids of the scopes that this one was made to wait for.
    pub causes: Box<[u64]>,
    /// Whether such a scope is opened in only some of the scopes around it.
    pub is_sampled: bool,
}
