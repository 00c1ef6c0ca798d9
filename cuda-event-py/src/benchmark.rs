//! What `cuda_event.benchmark` and `compare` run.
//!
//! The crate's own capture is left out. Python's allocators cannot see it, so they would reuse
//! memory that its replays still write to.

use crate::device::Device;
use crate::error::{Exception, Result};
use crate::python_call::call;
use crate::seconds::Seconds;
use crate::stream::Stream;
use cuda_event::Benchmark;
use cuda_event::benchmark_types::Replay;
use cuda_event::internal::for_tuning;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use results::{Comparison, Measurement};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub mod results;

type QueueWork<'a> = &'a mut dyn FnMut() -> Result<()>;

#[derive(FromPyObject)]
pub struct Options {
    setup: Option<Py<PyAny>>,
    /// The functions that begin a capture, and end it and return a function that replays it.
    capture: Option<(Py<PyAny>, Py<PyAny>)>,
    repeats: u32,
    bytes: Option<u64>,
    flops: Option<u64>,
    time_limit: Option<Seconds>,
    cold_l2: Option<bool>,
    check_other_streams: Option<bool>,
    /// For `do_bench`, the longest that its warm-up may take.
    tuning: Option<Seconds>,
    strict: bool,
    device: Option<Device>,
}

impl Options {
    fn settings(&self) -> Benchmark {
        let mut settings = Benchmark::new().repeats(self.repeats).strict(self.strict);
        settings = self.time_limit.as_ref().map_or(settings, |limit| settings.time_limit(limit.0));
        settings = self.tuning.map_or(settings, |limit| for_tuning(settings, limit.0));
        settings = self.bytes.map_or(settings, |bytes| settings.bytes(bytes));
        settings = self.flops.map_or(settings, |flops| settings.flops(flops));
        settings = self.cold_l2.map_or(settings, |is_on| settings.cold_l2(is_on));
        self.check_other_streams.map_or(settings, |is_on| settings.check_other_streams(is_on))
    }

    fn set_up(&self, stream: &Stream) -> Result<()> {
        self.setup.as_ref().map_or(Ok(()), |setup| queue(setup, stream))
    }
}

#[pyfunction]
pub fn measure(
    function: Py<PyAny>,
    stream: &Bound<'_, PyAny>,
    options: Options,
) -> Result<Measurement> {
    let py = stream.py();
    let stream = &Stream::launched_here(stream, options.device, "benchmark")?;
    run_detached(py, || {
        let benchmark = options.settings().setup(|| options.set_up(stream));
        let work = || queue(&function, stream);
        match &options.capture {
            Some(ends) => {
                // SAFETY: the capturer is our own, and gives its graphs to nobody else.
                unsafe { benchmark.graph_with(|calls| capture(ends, calls)) }.run(stream, work)
            }
            None => benchmark.run(stream, work),
        }
    })
    .map(Measurement)
}

#[pyfunction]
pub fn measure_in_turn(
    functions: Vec<Py<PyAny>>,
    stream: &Bound<'_, PyAny>,
    options: Options,
) -> Result<Comparison> {
    let py = stream.py();
    let stream = &Stream::launched_here(stream, options.device, "compare")?;
    run_detached(py, || {
        let benchmark = options.settings().setup(|| options.set_up(stream));
        let mut closures: Vec<_> = functions.iter().map(|it| move || queue(it, stream)).collect();
        let list = &mut closures.iter_mut().map(|it| it as QueueWork<'_>).collect::<Vec<_>>();
        match &options.capture {
            Some(ends) => {
                // SAFETY: the capturer is our own, and gives its graphs to nobody else.
                unsafe { benchmark.graph_with(|calls| capture(ends, calls)) }.compare(stream, list)
            }
            None => benchmark.compare(stream, list),
        }
    })
    .map(Comparison)
}

fn attached<T>(work: impl FnOnce(Python<'_>) -> Result<T>) -> Result<T> {
    Python::try_attach(work)
        .unwrap_or_else(|| Err(PyRuntimeError::new_err("the interpreter is exiting").into()))
}

fn queue(function: &Py<PyAny>, stream: &Stream) -> Result<()> {
    attached(|py| {
        // A function that is not written in Python would never notice Ctrl-C.
        let called = py.check_signals().and_then(|()| call(function.bind(py), ()).map(drop));
        let Err(closed) = stream.check_still_open(py, "benchmark") else { return Ok(called?) };
        // The crate records the sample's end after an error, but not after unwinding.
        resume_unwind(Box::new(called.map_or_else(Exception::from, |()| closed)))
    })
}

fn capture(
    (begin, end): &(Py<PyAny>, Py<PyAny>),
    calls: QueueWork<'_>,
) -> Result<Replay<Exception>> {
    let run = |function: &Py<PyAny>| attached(|py| Ok(call(function.bind(py), ())?.unbind()));
    run(begin)?;
    let (queued, ended) = (calls(), run(end));
    let replay = queued.and(ended)?;
    Ok(Box::new(move || run(&replay).map(drop)))
}

/// Runs without the GIL, and returns any exception that `queue` unwinds with.
fn run_detached<T: Send>(py: Python<'_>, run: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(run))).unwrap_or_else(|payload| {
        Err(*payload.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
