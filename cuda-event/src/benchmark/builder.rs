//! The public `Benchmark`: its settings, and the calls that run it.

use super::comparison::Comparison;
use super::hooks::{Capture, Hooks, Replay, Setup};
use super::measurement::Measurement;
use super::other_work::{find_first_turn, find_turn};
use super::sampler::Sampler;
use super::series::Series;
use super::settings::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::timeline::Timeline;
use std::time::Duration;

/// Measures the device time of one call of a closure, with a cold L2 cache and with a warm one.
///
/// Each sample holds the stream, queues a batch of calls between two timestamps and lets go, so the
/// host's delays are not counted. A benchmark needs its context to itself: it waits for the work in
/// every stream a few times.
///
/// ```
/// use cuda_event::{Benchmark, Context, Error, Stream};
/// use std::time::Duration;
///
/// let stream = Stream::new(&Context::primary(0)?)?;
/// let benchmark = Benchmark::new().bytes(1 << 20).time_limit(Duration::from_millis(50));
/// let result = benchmark.run(&stream, || Ok::<(), Error>(()))?; // launch a kernel there
/// assert!(!result.warnings().is_empty()); // since this closure launched nothing
/// println!("{result}");
/// # Ok::<(), Error>(())
/// ```
///
/// # Method
///
/// The setup and a flush of the cache come before each call. In a warm batch an empty kernel replaces
/// the flush, so that no call overlaps the next. After a flush, a launch's cost depends on its place
/// in a cycle of four launches, so a cold batch on a held stream adds an empty kernel before every
/// fourth call. The same batch is also timed without the calls, and a sample is the difference.
/// A flush is quicker after work that only reads, so flushes time themselves, and are left out of both.
///
/// A batch is about 5 ms of work, and at most 32 calls. A hold expires after 100 ms or more, and its
/// batch is then tried again. If that keeps happening, because the closure waits or queues over about
/// 1,000 launches, batches shrink to one call, and then run with no hold.
///
/// To find work on other streams, the benchmark keeps all kernels off the device while it queues a
/// batch, and then times a free, which waits for every stream. That harms no other thread's capture.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Benchmark<S = (), C = ()> {
    settings: Settings,
    setup: S,
    capture: C,
}

impl Default for Benchmark {
    fn default() -> Self {
        Self::new()
    }
}

impl Benchmark {
    /// Samples for at most 5 s, or until the noise is under 0.5% or more samples would teach nothing.
    pub fn new() -> Self {
        Self { settings: Settings::default(), setup: (), capture: () }
    }
}

/// Makes [`Benchmark::run`] stop as soon as the main figure is sure, and measure no other. The
/// warm-up ends once the device's clock is up, or after `warm_up_limit`.
pub fn for_tuning(benchmark: Benchmark, warm_up_limit: Duration) -> Benchmark {
    let settings = Settings { tuning: Some(warm_up_limit), ..benchmark.settings };
    Benchmark { settings, ..benchmark }
}

impl<S, C> Benchmark<S, C> {
    /// Stops sampling after this long. The warm-up and one sample are always run. If a pause
    /// of the host uses up the time, up to eight of the samples that it displaced are still taken.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { settings: Settings { time_limit, ..self.settings }, ..self }
    }

    /// Stops sampling once the standard deviation is at most this share of the mean.
    pub fn noise_limit(self, noise_limit: f64) -> Self {
        Self { settings: Settings { noise_limit, ..self.settings }, ..self }
    }

    /// Captures the batch as a graph and times its replays. CUDA only.
    ///
    /// That leaves out the gap between launches, about a microsecond each. The closure then runs
    /// only while the stream is capturing, so it must not wait, copy to or from the host, or queue
    /// a host function. It may allocate only in stream order, and must free what it allocates.
    ///
    /// # Safety
    ///
    /// The closure's work is replayed after the closure has returned, which no library that frees
    /// memory in stream order can know. So with `true`, for every run of the result and its copies:
    ///
    /// - Whatever the closure's work uses must stay valid until the benchmark returns, calls
    ///   `progress`, or calls a closure for a new capture. In that time neither the
    ///   [setup](Self::setup) nor another thread may free it, and the closure may not free it on
    ///   another stream.
    /// - Whatever the setup's work uses must stay valid until the benchmark returns.
    /// - After an error a replay may still be queued, so wait for the stream before freeing either.
    pub unsafe fn graph(self, graph: bool) -> Self {
        Self { settings: Settings { graph, ..self.settings }, ..self }
    }

    /// Like [`graph`](Self::graph), but another library captures, so that its allocator knows.
    ///
    /// `capture` begins a capture of the timed stream, calls its argument, and ends the capture.
    ///
    /// # Safety
    ///
    /// The graphs must not be launched after the benchmark has returned, since they write to its
    /// memory.
    pub unsafe fn graph_with<E, F>(self, capture: F) -> Benchmark<S, F>
    where
        F: FnMut(&mut dyn FnMut() -> Result<(), E>) -> Result<Replay<E>, E>,
    {
        Benchmark {
            settings: Settings { graph: true, ..self.settings },
            setup: self.setup,
            capture,
        }
    }

    /// Runs `setup` before each call, to restore what a call changes. It queues its work on the
    /// same stream, and that is not timed.
    ///
    /// It also runs as many times with no call after it, since that is how its time is taken off.
    pub fn setup<E, F: FnMut() -> Result<(), E>>(self, setup: F) -> Benchmark<F, C> {
        Benchmark { settings: self.settings, setup, capture: self.capture }
    }

    /// Says that the closure does the work this many times, so that figures are for one of them.
    ///
    /// Use it to time a graph of your own: capture 32 calls or more, and replay it in the closure.
    /// The figures are then warm, and [`bytes`](Self::bytes) and the like are for one repeat too.
    pub fn repeats(self, repeats: u32) -> Self {
        Self { settings: Settings { repeats, ..self.settings }, ..self }
    }

    /// Sets the number of calls in each sample, from 1 to 16,384, such as one for each buffer that
    /// the closure rotates through. Otherwise a batch is about 5 ms of work.
    pub fn batch(self, batch: u32) -> Self {
        Self { settings: Settings { batch: Some(batch), ..self.settings }, ..self }
    }

    /// Whether to look for work that the closure leaves on another stream, and for other threads'
    /// work. It is on by default, on CUDA.
    ///
    /// This keeps all kernels off the device for up to 100 ms, and waits for every stream.
    pub fn check_other_streams(self, check_other_streams: bool) -> Self {
        Self {
            settings: Settings { check_other_streams: Some(check_other_streams), ..self.settings },
            ..self
        }
    }

    /// Whether to empty the L2 cache before each call. It is on by default, on CUDA without
    /// [`repeats`](Self::repeats). Turn it off to measure only the warm figure.
    pub fn cold_l2(self, cold_l2: bool) -> Self {
        Self { settings: Settings { cold_l2: Some(cold_l2), ..self.settings }, ..self }
    }

    /// Whether a figure that is known to be wrong is an error, as it is by default. Otherwise it is
    /// returned with a [warning](Measurement::warnings).
    pub fn strict(self, strict: bool) -> Self {
        Self { settings: Settings { strict, ..self.settings }, ..self }
    }

    /// Gives the bytes that one call moves, to report a throughput.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { settings: Settings { bytes: Some(bytes), ..self.settings }, ..self }
    }

    /// Gives the floating-point operations that one call does, to report a throughput.
    pub fn flops(self, flops: u64) -> Self {
        Self { settings: Settings { flops: Some(flops), ..self.settings }, ..self }
    }

    /// Gives the items that one call handles, to report a throughput.
    pub fn items(self, items: u64) -> Self {
        Self { settings: Settings { items: Some(items), ..self.settings }, ..self }
    }

    /// Measures the work that `queue_work` queues on `timeline`. It is called many times.
    ///
    /// If it waits for the stream, or queues more than the driver takes, the hold's time limit
    /// frees it and a plainer [`Method`](super::Method) is used.
    ///
    /// # Errors
    ///
    /// Returns the closure's first error, or the driver's. Work that the closure leaves on another
    /// stream, or other work that disturbs the samples, gives [`Unreliable`](ErrorKind::Unreliable).
    /// With [`graph`](Self::graph), a closure
    /// that cannot be captured gives [`Capturing`](ErrorKind::Capturing), and one that cannot be
    /// replayed safely gives [`Unsupported`](ErrorKind::Unsupported). The stream is never left
    /// held or capturing.
    pub fn run<E: From<Error>>(
        self,
        timeline: &(impl Timeline + ?Sized),
        queue_work: impl FnMut() -> Result<(), E>,
    ) -> Result<Measurement, E>
    where
        S: Setup<E>,
        C: Capture<E>,
    {
        self.run_with_progress(timeline, queue_work, |_| {})
    }

    /// [`run`](Self::run), giving the result so far to `progress` about once a second.
    pub fn run_with_progress<E: From<Error>>(
        self,
        timeline: &(impl Timeline + ?Sized),
        mut queue_work: impl FnMut() -> Result<(), E>,
        mut progress: impl FnMut(&Measurement),
    ) -> Result<Measurement, E>
    where
        S: Setup<E>,
        C: Capture<E>,
    {
        self.measure(timeline, "Benchmark::run", |sampler, turn, hooks| {
            Series::prepared(sampler, turn, hooks, &mut queue_work)?.finish(hooks, &mut progress)
        })
    }

    /// Measures two or more closures in turn, and compares each with the first.
    ///
    /// Each round samples every closure in a random order, and then in the reverse. It stops when every ratio's
    /// 99% interval is narrower than the [noise limit](Self::noise_limit), or at the time limit.
    /// Eight rounds are always run. Each closure has its own method, and about the batch that it
    /// would have alone. If its calls take under 5 ms, an untimed one comes before each sample.
    ///
    /// ```
    /// use cuda_event::{Benchmark, Context, Error, Stream};
    /// use std::time::Duration;
    ///
    /// let stream = Stream::new(&Context::primary(0)?)?;
    /// let (mut old, mut new) = (|| Ok::<(), Error>(()), || Ok(())); // launch kernels there
    /// let benchmark = Benchmark::new().time_limit(Duration::from_millis(50));
    /// let comparison = benchmark.compare(&stream, &mut [&mut old, &mut new])?;
    /// let (low, high) = comparison.ratios()[0].interval();
    /// assert!(low <= high);
    /// println!("{comparison}");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run), or [`InvalidArgument`](ErrorKind::InvalidArgument) if there are
    /// fewer than two closures.
    pub fn compare<E: From<Error>>(
        self,
        timeline: &(impl Timeline + ?Sized),
        closures: &mut [&mut dyn FnMut() -> Result<(), E>],
    ) -> Result<Comparison, E>
    where
        S: Setup<E>,
        C: Capture<E>,
    {
        if closures.len() < 2 {
            let advice = "give two closures or more; to measure one, use run";
            return Err(Error::new(ErrorKind::InvalidArgument, "Benchmark::compare", advice).into());
        }
        let Settings { noise_limit, time_limit, .. } = self.settings;
        self.measure(timeline, "Benchmark::compare", |sampler, turn, hooks| {
            let all = closures.iter_mut().map(|it| Series::prepared(sampler, turn, hooks, it));
            let all = all.collect::<Result<_, E>>()?;
            let _cold = sampler.let_nothing_persist()?;
            Comparison::run(all, hooks, noise_limit, time_limit)
        })
    }

    /// Runs `sample`, and runs it again if another process has begun to share the device meanwhile.
    fn measure<T, E: From<Error>>(
        mut self,
        timeline: &(impl Timeline + ?Sized),
        call: &'static str,
        mut sample: impl for<'a> FnMut(&'a Sampler<'a>, Option<f64>, &mut Hooks<'_, E>) -> Result<T, E>,
    ) -> Result<T, E>
    where
        S: Setup<E>,
        C: Capture<E>,
    {
        let timeline = timeline.as_timeline().on_this_thread();
        self.settings.check(timeline, call)?;
        let sampler = Sampler::new(timeline, self.settings)?;
        let hooks = &mut Hooks { setup: self.setup.as_setup(), capture: self.capture.as_capture() };
        let turn = find_first_turn(&sampler)?;
        let found = sample(&sampler, turn, hooks)?;
        match if turn.is_none() { find_turn(&sampler)? } else { None } {
            None => Ok(found),
            turn => sample(&sampler, turn, hooks),
        }
    }
}
