//! Named scopes on many streams and threads, placed on the host's clock.

use super::Timeline;
use crate::error::{Error, Result};
use crate::fork;
use crate::lock::unpoisoned;
use crate::wait::Wait;
use collector::{Collector, Ended};
use rows::Tracks;
use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

mod clock;
mod collector;
mod profile;
mod rows;
mod scope;
mod table;
#[cfg(feature = "trace")]
mod trace;

pub use profile::{Profile, Span, Summary};
pub use scope::{HostScope, Scope, ScopeEnd, Track};

/// Scopes whose work has not been seen to finish. Each holds two events.
const MOST_PENDING: usize = 65_536;
const COLLECT_EVERY: usize = 512;
const LONGEST_NAME: usize = 256;

/// Collects named scopes from many streams and threads. Clones share one profile.
///
/// It is cheap enough to leave on. It collects finished scopes as it goes, never waits for the
/// work, and keeps a bounded amount: see [`Profile::dropped`].
///
/// ```
/// use cuda_event::{Context, Profiler, Stream};
/// use std::time::Duration;
///
/// let ctx = Context::primary(0)?;
/// let profiler = Profiler::new();
/// let upload = profiler.track("upload", Stream::new(&ctx)?)?;
/// let compute = profiler.track("compute", Stream::new(&ctx)?)?;
///
/// let copy = upload.scope("copy")?; // queue work on upload.timeline() here
/// compute.wait_for(&copy.end()?)?; // on the device, and drawn as an arrow
/// drop(compute.scope("kernel")?);
///
/// assert!(profiler.wait_timeout(Duration::from_secs(10))?);
/// let profile = profiler.snapshot()?;
/// assert_eq!(profile.spans().len(), 2);
/// println!("{profile}");
/// # Ok::<(), cuda_event::Error>(())
/// ```
#[derive(Clone)]
pub struct Profiler(Arc<Shared>);

struct Shared {
    tracks: Mutex<Tracks>,
    /// Scopes that have ended on the host. It is never locked across a driver call.
    inbox: Mutex<Vec<Ended>>,
    collector: Mutex<Collector>,
    pending: AtomicUsize,
    ended: AtomicUsize,
    refused: AtomicU64,
}

impl Default for Profiler {
    fn default() -> Self {
        Self::with_capacity(100_000)
    }
}

impl Profiler {
    /// Creates a profiler that keeps the latest 100,000 spans.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a profiler that keeps the latest `spans`. The summary also counts older ones.
    pub fn with_capacity(spans: usize) -> Self {
        Self(Arc::new(Shared {
            tracks: Mutex::default(),
            inbox: Mutex::default(),
            collector: Mutex::new(Collector::new(spans, Instant::now())),
            pending: AtomicUsize::new(0),
            ended: AtomicUsize::new(0),
            refused: AtomicU64::new(0),
        }))
    }

    /// Gives a stream or queue a row in the profile. It may be owned, borrowed or in an `Arc`.
    ///
    /// The same name and stream give the same row again. The profiler keeps the context alive.
    ///
    /// # Errors
    ///
    /// [`LimitReached`](crate::ErrorKind::LimitReached) past 4,096 rows.
    pub fn track<T: Timeline>(&self, name: &str, timeline: T) -> Result<Track<T>, Error> {
        fork::check("Profiler::track")?;
        let row = Tracks::row(&self.0.tracks, clip(name), timeline.as_target())?;
        Ok(Track::new(self.clone(), row, timeline))
    }

    /// Starts a span of host time on this thread, which ends when the result is dropped.
    pub fn host_scope(&self, name: impl Into<Cow<'static, str>>) -> HostScope<'_> {
        HostScope::new(self, name.into())
    }

    /// Moves finished scopes into the profile and frees their events. Never waits.
    ///
    /// This happens by itself every 512 scopes. Call it about once a second if they are rarer and
    /// the work is queued long before it runs, to keep device times close to the host's.
    ///
    /// # Errors
    ///
    /// Returns the first fault that it meets. Such scopes are counted as dropped.
    pub fn collect(&self) -> Result<(), Error> {
        fork::check("Profiler::collect")?;
        match self.0.collector.try_lock() {
            Ok(mut collector) => self.collect_with(&mut collector),
            Err(TryLockError::Poisoned(poisoned)) => self.collect_with(&mut poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Ok(()),
        }
    }

    /// Blocks for at most `timeout` until the work of every ended scope has finished, and returns
    /// whether it has.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool, Error> {
        fork::check("Profiler::wait_timeout")?;
        let mut collector = unpoisoned(self.0.collector.lock());
        self.collect_with(&mut collector)?;
        let ends = collector.unfinished();
        drop(collector);
        Wait::new().timeout(timeout).all(ends.iter().map(|end| end.completion()))
    }

    /// Collects, and returns a copy of the profile so far. Does not wait for unfinished work.
    ///
    /// # Errors
    ///
    /// As for [`collect`](Self::collect). Calling again gives the scopes that were not affected.
    pub fn snapshot(&self) -> Result<Profile, Error> {
        fork::check("Profiler::snapshot")?;
        let mut collector = unpoisoned(self.0.collector.lock());
        self.collect_with(&mut collector)?;
        Ok(collector.profile(self.0.refused.load(Relaxed), self.0.pending.load(Relaxed)))
    }

    fn collect_with(&self, collector: &mut Collector) -> Result<()> {
        let arrivals = std::mem::take(&mut *unpoisoned(self.0.inbox.lock()));
        let (settled, outcome) = collector.collect(arrivals);
        self.0.pending.fetch_sub(settled, Relaxed);
        outcome
    }

    fn submit(&self, scope: Ended) {
        if fork::in_child() {
            return;
        }
        if self.0.pending.fetch_add(1, Relaxed) < MOST_PENDING {
            unpoisoned(self.0.inbox.lock()).push(scope);
        } else {
            self.0.pending.fetch_sub(1, Relaxed);
            self.count_lost();
        }
        if self.0.ended.fetch_add(1, Relaxed) % COLLECT_EVERY == COLLECT_EVERY - 1 {
            // A fault belongs to other scopes, which are counted as dropped.
            let _ = self.collect();
        }
    }

    fn count_lost(&self) {
        self.0.refused.fetch_add(1, Relaxed);
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").field("pending", &self.0.pending).finish_non_exhaustive()
    }
}

/// Cuts a name to its limit, between characters.
fn clip(name: &str) -> &str {
    (0..=LONGEST_NAME).rev().find_map(|end| name.get(..end.min(name.len()))).unwrap_or_default()
}
