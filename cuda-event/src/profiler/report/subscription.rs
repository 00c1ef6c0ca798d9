//! A user's callback, and the thread that runs it.

use crate::error::Result;
use crate::os::lock::unpoisoned;
use crate::os::threads;
use crate::profiler::collect::{Hook, HookCounts, Pipeline};
use crate::profiler::model::Span;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

/// Keeps a callback of a [`Profiler`](crate::Profiler) running, on a thread of its own.
///
/// Dropping it waits for a call that is under way, and for the spans that have finished to be
/// delivered. It does not keep the profiler alive.
#[must_use = "the callback stops when this is dropped"]
pub struct Subscription {
    pipeline: Arc<Pipeline>,
    cancelled: Arc<AtomicBool>,
    /// These stay zero unless the callback is a hook for spans.
    counts: Arc<HookCounts>,
    /// The mutex is never locked: it only makes the handle unwind safe.
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Subscription {
    /// Runs `body` on a new thread. It is given a flag that is set when the result is dropped.
    pub(crate) fn start(
        pipeline: &Arc<Pipeline>,
        thread_name: &'static str,
        body: impl FnOnce(&Pipeline, &AtomicBool) + Send + 'static,
    ) -> Result<Self> {
        pipeline.home.settle_here();
        let cancelled = Arc::<AtomicBool>::default();
        let thread = threads::spawn(thread_name, {
            let pipeline = pipeline.clone();
            let cancelled = cancelled.clone();
            move || body(&pipeline, &cancelled)
        })?;
        let thread = Mutex::new(Some(thread));
        Ok(Self { pipeline: pipeline.clone(), cancelled, counts: Arc::default(), thread })
    }

    /// `call` is also given the count of missed spans so far.
    pub(crate) fn for_spans(
        pipeline: &Arc<Pipeline>,
        call: impl FnMut(&[Span], u64) + Send + 'static,
    ) -> Result<Self> {
        let (hook, deliver) = Hook::new(call);
        let mut subscription = Self::start(pipeline, "cuda-event-span", |_, _| deliver())?;
        subscription.counts = hook.counts().clone();
        // Collecting first keeps spans that have already finished from reaching the new hook.
        pipeline.collect().store.hooks.push(hook);
        Ok(subscription)
    }

    /// Returns how many spans a hook was not given, because it fell 262,144 behind, or because the
    /// profiler dropped their scopes at a limit or after an error.
    pub fn missed(&self) -> u64 {
        self.counts.missed()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let thread = unpoisoned(self.thread.get_mut()).take();
        if self.pipeline.home.is_elsewhere() {
            return std::mem::forget((thread, self.pipeline.clone()));
        }
        self.pipeline
            .collect()
            .store
            .hooks
            .retain(|hook| !Arc::ptr_eq(hook.counts(), &self.counts));
        self.pipeline.activity.cancel(&self.cancelled);
        thread.into_iter().for_each(threads::join);
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("missed", &self.missed()).finish_non_exhaustive()
    }
}
