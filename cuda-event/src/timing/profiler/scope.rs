//! The guards that users hold.

use super::clock::Anchor;
use super::collector::{Ended, OnDevice};
use super::rows::Row;
use super::{LONGEST_NAME, Profiler, clip};
use crate::backend::{Stamp, Target};
use crate::error::{Error, Result};
use crate::fork;
use crate::lock::unpoisoned;
use crate::timing::Timeline;
use crate::timing::interval::completes_with_end;
use crate::wait::awaitable;
use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Instant;

/// Further waits still hold the stream, but are not drawn.
const MOST_ARROWS: usize = 64;

/// A stream's or queue's row in a [`Profiler`].
#[derive(Debug)]
pub struct Track<T> {
    profiler: Profiler,
    row: Arc<Row>,
    timeline: T,
    /// The scopes that the next one here has been made to wait for.
    causes: Mutex<Vec<u64>>,
}

impl<T: Timeline> Track<T> {
    pub(super) fn new(profiler: Profiler, row: Arc<Row>, timeline: T) -> Self {
        Self { profiler, row, timeline, causes: Mutex::default() }
    }

    /// Returns the stream or queue.
    pub fn timeline(&self) -> &T {
        &self.timeline
    }

    /// Starts a scope, which covers the work queued here until it ends. Scopes may nest.
    ///
    /// A name is cut at 256 bytes.
    pub fn scope(&self, name: impl Into<Cow<'static, str>>) -> Result<Scope<'_>, Error> {
        fork::check("Track::scope")?;
        let (target, mut host) = (self.timeline.as_target(), Begun::now(name.into()));
        let anchor = self.row.clock.anchor(host.began)?;
        let start = target.stamp()?;
        host.causes = std::mem::take(&mut *unpoisoned(self.causes.lock()));
        let open = Some((host, start, anchor));
        Ok(Scope { profiler: &self.profiler, row: &self.row, target, open })
    }

    /// Makes later work here wait for the end of a scope, on the device.
    ///
    /// The trace has an arrow from that scope to the next one on this track.
    pub fn wait_for(&self, end: &ScopeEnd) -> Result<(), Error> {
        self.timeline.as_target().wait_for(&end.end)?;
        let mut causes = unpoisoned(self.causes.lock());
        if causes.len() < MOST_ARROWS {
            causes.push(end.id);
        }
        Ok(())
    }
}

/// What the host knows of a scope when it starts.
#[derive(Debug)]
pub(super) struct Begun {
    pub name: Cow<'static, str>,
    pub thread: Thread,
    pub began: Instant,
    pub causes: Vec<u64>,
}

impl Begun {
    fn now(mut name: Cow<'static, str>) -> Self {
        if name.len() > LONGEST_NAME {
            name = clip(&name).to_owned().into();
        }
        Self { name, thread: thread::current(), causes: Vec::new(), began: Instant::now() }
    }
}

/// A named stretch of a [`Track`]'s work. It ends when dropped.
#[derive(Debug)]
#[must_use = "a scope ends when it is dropped"]
pub struct Scope<'a> {
    profiler: &'a Profiler,
    row: &'a Arc<Row>,
    target: Target<'a>,
    open: Option<(Begun, Stamp, Option<Arc<Anchor>>)>,
}

impl Scope<'_> {
    /// Ends the scope, and returns its end for other tracks or the host to wait for.
    ///
    /// # Errors
    ///
    /// Reports a failure that dropping would only count in [`dropped`](super::Profile::dropped).
    pub fn end(mut self) -> Result<ScopeEnd, Error> {
        // Unique among profilers, so that another's scope draws no arrow here.
        static IDS: AtomicU64 = AtomicU64::new(0);
        let (id, end) = (IDS.fetch_add(1, Ordering::Relaxed), self.last_stamp()?);
        self.submit(Some(id), end.clone());
        Ok(ScopeEnd { id, end })
    }

    fn last_stamp(&mut self) -> Result<Stamp> {
        self.target.stamp().inspect_err(|_| {
            self.open = None;
            self.profiler.count_lost();
        })
    }

    fn submit(&mut self, id: Option<u64>, end: Stamp) {
        if let Some((host, start, anchor)) = self.open.take() {
            let device = Some(OnDevice { row: self.row.clone(), start, end, anchor, id });
            self.profiler.submit(Ended { host, ended: Instant::now(), device });
        }
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        if self.open.is_some() {
            let _ = self.last_stamp().map(|end| self.submit(None, end));
        }
    }
}

/// The end of a [`Scope`], for [`Track::wait_for`]. It is also a [`Completion`](crate::Completion).
#[derive(Clone, Debug)]
pub struct ScopeEnd {
    id: u64,
    end: Stamp,
}

completes_with_end!(ScopeEnd);
awaitable!(ScopeEnd);

/// A named stretch of one thread's time. It ends when dropped.
#[derive(Debug)]
#[must_use = "a scope ends when it is dropped"]
pub struct HostScope<'a> {
    profiler: &'a Profiler,
    open: Option<Begun>,
}

impl<'a> HostScope<'a> {
    pub(super) fn new(profiler: &'a Profiler, name: Cow<'static, str>) -> Self {
        Self { profiler, open: Some(Begun::now(name)) }
    }
}

impl Drop for HostScope<'_> {
    fn drop(&mut self) {
        if let Some(host) = self.open.take() {
            self.profiler.submit(Ended { host, ended: Instant::now(), device: None });
        }
    }
}
