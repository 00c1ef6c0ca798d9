//! The public `Profiler`, whose calls reach each stage of the pipeline.

use super::collect::{Collector, Pipeline, Round};
use super::model::{Running, Span};
use super::record::{HostScope, ScopeEnd, Track, pending_ends};
use super::report::{Profile, Stall, StallSearch, StallWatch, Subscription, watchdog};
use crate::cuda::Stream;
use crate::error::{Error, ErrorKind, Result};
use crate::timeline::Timeline;
use crate::wait::Wait;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a caller waits for a collector that has just woken to renew the clocks.
const RENEWAL_WAIT: Duration = Duration::from_millis(20);

/// Collects named scopes from many streams, graphs and threads. Clones share one profile.
///
/// It is cheap enough to leave on. A thread of its own collects finished scopes every 10 ms, or
/// sooner when they are many, and sleeps while there are none to come. It keeps a bounded amount:
/// see [`Profile::dropped`].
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
/// profiler.wait_for_stream_scopes(Duration::from_secs(10))?;
/// let profile = profiler.snapshot()?;
/// assert_eq!(profile.spans().len(), 2);
/// println!("{profile}");
/// # Ok::<(), cuda_event::Error>(())
/// ```
///
/// # Limits
///
/// Beside the limits that each call states, there are these:
///
/// | What | Limit | Past it |
/// | --- | --- | --- |
/// | finished scopes whose events are yet to be freed, while collection is blocked in the driver | 65,536 | further ones count as unfinished |
/// | replayed spans between two collections | 65,536 in a context | the oldest are dropped |
/// | captured scopes | 65,536 in a context | the one that ran or was captured longest ago has its spans dropped |
/// | copies of one graph that run at once | 256 | the oldest's spans are dropped |
/// | rows in the table's tree | 16,384, under at most 16 others | further ones go to the top, and deeper ones to the last level |
/// | pairs of a name and a reason for missed spans | 4,096 | further ones count as dropped |
/// | arrows into one scope | 64 | the wait holds, and is counted in the argument `dropped_arrows` |
/// | reported hangs that have not ended | 4 | no more are reported |
#[derive(Clone, Debug)]
pub struct Profiler(Arc<Collector>);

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
        Self(Arc::new(Collector::new(spans)))
    }

    /// Gives a stream or queue a track in the profile. It may be owned, borrowed or in an `Arc`.
    ///
    /// The same name and stream give the same track again. The profiler keeps the context alive.
    ///
    /// # Errors
    ///
    /// [`LimitReached`](ErrorKind::LimitReached) while 4,096 other tracks are alive, and
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for another crate's per-thread
    /// handle: use [`Context::per_thread_stream`](crate::Context::per_thread_stream).
    pub fn track<T: Timeline>(&self, name: &str, timeline: T) -> Result<Track<T>, Error> {
        self.pipeline("Profiler::track")?;
        Track::new(&self.0, name, timeline)
    }

    /// Starts a span of host time on this thread, which ends when the result is dropped.
    #[inline]
    pub fn host_scope(&self, name: impl Into<Cow<'static, str>>) -> HostScope<'_> {
        HostScope::new(&self.0, name)
    }

    /// Counts a span that should have had this name, but whose scope could not be opened or ended.
    ///
    /// The table gives the count and the reason, as does [`Profile::missed`]. Nothing is counted
    /// while the profiler is off.
    pub fn count_missed(&self, name: &str, reason: &str) {
        let Ok(pipeline) = self.pipeline("Profiler::count_missed") else { return };
        if pipeline.is_enabled() && !pipeline.remarks().count_missed(name, reason) {
            pipeline.boundaries.count_dropped();
        }
    }

    /// Sets a line that the table shows whenever it has no row for the device, to say why that may be.
    pub fn explain_if_empty(&self, text: &str) {
        if let Ok(pipeline) = self.pipeline("Profiler::explain_if_empty") {
            pipeline.remarks().explain_if_empty(text);
        }
    }

    /// Switches the profiler off or on. It starts on.
    ///
    /// While it is off, new scopes and replays give no spans, and are not counted as dropped. What
    /// is ordered never changes: [`Scope::end`](super::Scope::end) still records, and scopes are
    /// still captured.
    pub fn set_enabled(&self, enabled: bool) {
        // After a fork the profiler records nothing, whatever it is told.
        let Ok(pipeline) = self.pipeline("Profiler::set_enabled") else { return };
        pipeline.set_enabled(enabled);
        if pipeline.has_work() {
            self.0.wake_if_idle();
        }
    }

    /// Returns whether the profiler is on.
    pub fn is_enabled(&self) -> bool {
        self.0.pipeline.is_enabled()
    }

    /// Moves finished scopes into the profile now. It never waits for their work.
    ///
    /// It can wait up to 20 ms for the profiler's thread to renew the clocks, if that has just been
    /// woken, and for a round of collection that is under way.
    ///
    /// The profiler's thread does the same, so call this only to learn of a fault.
    ///
    /// # Errors
    ///
    /// Returns the first error that collection has met since one was last returned or
    /// drained. Such scopes are counted as dropped.
    pub fn collect(&self) -> Result<(), Error> {
        let _round = self.collect_for("Profiler::collect")?;
        self.0.pipeline.progress().findings.error.take().map_or(Ok(()), Err)
    }

    /// Blocks until the work of every scope that was ended on a stream has finished, for at most
    /// `timeout`.
    ///
    /// That includes scopes from while the profiler was off, and graphs that were launched on a
    /// track's stream. To cover those, it waits for all that such a stream has queued.
    ///
    /// # Errors
    ///
    /// As for [`collect`](Self::collect), and a device's fault until that is reset.
    /// [`TimedOut`](ErrorKind::TimedOut) if some work is still pending in the end. If it needs such a
    /// stream, [`InvalidArgument`](ErrorKind::InvalidArgument) if that is another thread's or cannot
    /// be [shared](crate::AsStream::share_stream), and [`Capturing`](ErrorKind::Capturing) if it
    /// stays in a capture for a second.
    pub fn wait_for_stream_scopes(&self, timeout: Duration) -> Result<(), Error> {
        let began = Instant::now();
        let ends = self.pending_ends_with::<Stream>(timeout, None, Vec::new)?;
        Wait::new().timeout(timeout.saturating_sub(began.elapsed())).all(ends)
    }

    /// Returns what [`wait_for_stream_scopes`](Self::wait_for_stream_scopes) waits for, to wait for
    /// it in other ways, such as [`wait_all_async`](crate::wait_all_async).
    ///
    /// # Errors
    ///
    /// As for [`collect`](Self::collect), and for a stream that that wait cannot cover.
    pub fn pending_ends(&self) -> Result<Vec<ScopeEnd>, Error> {
        self.pending_ends_with::<Stream>(Duration::MAX, None, Vec::new)
    }

    /// Lets a binding lend this profiler's tracks whose streams only it can tell to be alive.
    /// `should_stop` is as in [`Wait::interrupt_if`].
    #[doc(hidden)]
    pub fn pending_ends_with<T: Timeline>(
        &self,
        timeout: Duration,
        should_stop: Option<fn() -> bool>,
        lend: impl FnOnce() -> Vec<Arc<Track<T>>>,
    ) -> Result<Vec<ScopeEnd>, Error> {
        pending_ends(self.pipeline("Profiler::pending_ends")?, timeout, should_stop, lend)
    }

    /// Returns the scopes that have started on the device and not ended, by track, oldest first.
    ///
    /// It answers at once, inside a replay too, and while other threads are blocked in the driver.
    pub fn running(&self) -> Result<Vec<Running>, Error> {
        Ok(self.pipeline("Profiler::running")?.advance().running(Instant::now()))
    }

    /// Collects, and returns a copy of the profile so far. Does not wait for unfinished work.
    ///
    /// # Errors
    ///
    /// Only [`Forked`](ErrorKind::Forked). After a fault it gives the spans that led up to it, and
    /// [`Profile::error`] has the fault.
    pub fn snapshot(&self) -> Result<Profile, Error> {
        let round = self.collect_for("Profiler::snapshot")?;
        let collected = round.store.collected.clone();
        let remarks = self.0.pipeline.remarks().clone();
        Ok(Profile::new(collected, remarks, &self.0.pipeline.progress()))
    }

    /// Collects, and takes the profile so far, which gives each finished span once.
    ///
    /// The summaries and the counts of what was dropped or missed start again too.
    ///
    /// # Errors
    ///
    /// As for [`snapshot`](Self::snapshot).
    pub fn drain(&self) -> Result<Profile, Error> {
        let mut round = self.collect_for("Profiler::drain")?;
        let remarks = self.0.pipeline.remarks().drain();
        let mut progress = self.0.pipeline.progress();
        let profile = Profile::new(std::mem::take(&mut round.store.collected), remarks, &progress);
        progress.findings.error = None;
        Ok(profile)
    }

    /// Gives `hook` every span that finishes from now on, in batches, until the result is dropped.
    ///
    /// It runs on a thread of its own, so one that is slow or panics harms nothing else: see
    /// [`Subscription::missed`]. The spans still go to the profile too.
    ///
    /// ```
    /// let profiler = cuda_event::Profiler::new();
    /// let (sender, names) = std::sync::mpsc::channel();
    /// let _hook = profiler.on_spans(move |spans| {
    ///     spans.iter().for_each(|span| _ = sender.send(span.name().to_owned()));
    /// })?;
    /// drop(profiler.host_scope("tokenise"));
    /// assert_eq!(names.recv().unwrap(), "tokenise");
    /// # Ok::<(), cuda_event::Error>(())
    /// ```
    pub fn on_spans(
        &self,
        mut hook: impl FnMut(&[Span]) + Send + 'static,
    ) -> Result<Subscription, Error> {
        Subscription::for_spans(self.pipeline("Profiler::on_spans")?, move |spans, _| {
            if !spans.is_empty() {
                hook(spans);
            }
        })
    }

    /// Records each span's length with the global recorder of the `metrics` crate, until the result
    /// is dropped. Install the recorder first.
    ///
    /// The histogram is `cuda_event_span_seconds`. Its label `name` is the scope's, and `on` is
    /// `device` or `host`. Past 4,096 names of either sort, spans with a new one are only counted,
    /// in `cuda_event_unlabelled_spans_total`. Scopes that gave no span are counted in
    /// `cuda_event_dropped_spans_total`.
    #[cfg(feature = "metrics")]
    pub fn export_metrics(&self) -> Result<Subscription, Error> {
        let pipeline = self.pipeline("Profiler::export_metrics")?;
        Subscription::for_spans(pipeline, super::export::metrics::hook())
    }

    /// Calls `report` once for each stall or fault, until the result is dropped. `watch` is a time
    /// limit, or a [`StallWatch`](crate::profiler_types::StallWatch).
    ///
    /// A stall is a track with unfinished scopes, on which none has started or ended within the
    /// limit. The report names the innermost scope, and says whether the device or the host is stuck.
    /// A last call, with [`Ended`](crate::profiler_types::StallCause::Ended), says if it comes right.
    /// It works inside a graph's replay, and while other threads are blocked in the driver.
    ///
    /// `report` runs on a thread of its own, and may use the profiler.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a limit of zero.
    pub fn on_stall(
        &self,
        watch: impl Into<StallWatch>,
        report: impl FnMut(&Stall) + Send + 'static,
    ) -> Result<Subscription, Error> {
        let pipeline = self.pipeline("Profiler::on_stall")?;
        let watch = watch.into();
        if watch.limit.is_zero() {
            let advice = "every scope would be a stall; give a limit above zero";
            return Err(Error::new(ErrorKind::InvalidArgument, "Profiler::on_stall", advice));
        }
        let search = StallSearch::new(watch);
        Subscription::start(pipeline, "cuda-event-stall", move |pipeline, cancelled| {
            watchdog::watch(pipeline, cancelled, search, report);
        })
    }

    /// Fails in the child of a fork, where the pipeline's locks may be held for ever.
    fn pipeline(&self, call: &'static str) -> Result<&Arc<Pipeline>> {
        self.0.pipeline.home.check(call).map(|()| &self.0.pipeline)
    }

    fn collect_for(&self, call: &'static str) -> Result<Round<'_>> {
        let pipeline = self.pipeline(call)?;
        pipeline.wait_for_clocks(RENEWAL_WAIT);
        Ok(pipeline.collect())
    }
}
