//! Stalls and spans, on their way from the crate's threads to a Python thread.

use super::spans::objects;
use super::stall::Stall;
use crate::error::Result;
use crate::python_call::Function;
use cuda_event::profiler_types::{self, StallWatch};
use cuda_event::{Profiler, Span};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PySet, PyTuple};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, OnceLock};

/// Spans past this many are counted and not queued. Blocking the crate's thread instead would
/// deadlock a handler that closes its own subscription.
const MAX_BACKLOG: usize = 262_144;

enum News {
    Stall(Box<profiler_types::Stall>),
    Spans(Vec<Span>),
}

#[derive(Default)]
struct Counts {
    backlog: AtomicUsize,
    missed: AtomicU64,
}

/// Calls a handler until it is closed, its `with` block ends, or its profiler is gone.
#[pyclass(frozen, module = "cuda_event")]
pub struct Subscription {
    source: Mutex<Option<profiler_types::Subscription>>,
    news: Mutex<Receiver<News>>,
    counts: Arc<Counts>,
    /// A function that waits until the handler has had the last spans.
    finish: OnceLock<Py<PyAny>>,
}

impl Subscription {
    pub fn to_stalls<'py>(
        profiler: &Profiler,
        handlers: &Bound<'py, PySet>,
        watch: StallWatch,
        handler: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, Self>> {
        static START: Function = Function::new("cuda_event._threads", "start_reporting");
        handler.map_or(Ok(()), check_callable)?;
        let (sender, news) = mpsc::channel();
        let has_handler = handler.is_some();
        let source = profiler.on_stall(watch, move |stall| {
            if !has_handler {
                stall.print();
            }
            if has_handler || stall.thread_number().is_some() {
                let _ = sender.send(News::Stall(Box::new(stall.clone())));
            }
        })?;
        Self::new(source, news, Arc::default()).start(&START, handler, handlers)
    }

    pub fn to_spans<'py>(
        profiler: &Profiler,
        handlers: &Bound<'py, PySet>,
        handler: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, Self>> {
        static START: Function = Function::new("cuda_event._threads", "start_delivering");
        check_callable(handler)?;
        let (sender, news) = mpsc::channel();
        let counts = Arc::<Counts>::default();
        let hook_counts = counts.clone();
        let hook = move |spans: &[Span]| {
            if hook_counts.backlog.load(Relaxed) >= MAX_BACKLOG {
                hook_counts.missed.fetch_add(spans.len() as u64, Relaxed);
            } else {
                hook_counts.backlog.fetch_add(spans.len(), Relaxed);
                let _ = sender.send(News::Spans(spans.to_vec()));
            }
        };
        let source = handler.py().detach(|| profiler.on_spans(hook))?;
        Self::new(source, news, counts).start(&START, Some(handler), handlers)
    }

    fn new(
        source: profiler_types::Subscription,
        news: Receiver<News>,
        counts: Arc<Counts>,
    ) -> Self {
        Self { source: Some(source).into(), news: news.into(), counts, finish: OnceLock::new() }
    }

    /// The thread that `start` starts also keeps the subscription, so that the caller need not.
    fn start<'py>(
        self,
        start: &Function,
        handler: Option<&Bound<'py, PyAny>>,
        handlers: &Bound<'py, PySet>,
    ) -> Result<Bound<'py, Self>> {
        let this = Bound::new(handlers.py(), self)?;
        let finish = start.call(this.py(), (&this, handler, handlers))?;
        if !finish.is_none() {
            this.get().finish.get_or_init(|| finish.unbind());
        }
        Ok(this)
    }
}

fn check_callable(handler: &Bound<'_, PyAny>) -> PyResult<()> {
    if handler.is_callable() {
        return Ok(());
    }
    Err(PyTypeError::new_err(format!("the handler must be callable, not {handler:?}")))
}

#[pymethods]
impl Subscription {
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let source = self.source.lock().unwrap().take();
        self.counts.missed.fetch_add(source.as_ref().map_or(0, |source| source.missed()), Relaxed);
        py.detach(|| drop(source));
        self.finish.get().map_or(Ok(()), |finish| finish.call0(py).map(drop))
    }

    #[getter]
    fn missed(&self) -> u64 {
        let source = self.source.lock().unwrap();
        self.counts.missed.load(Relaxed) + source.as_ref().map_or(0, |source| source.missed())
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(_exception.py())
    }

    fn _next(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match py.detach(|| self.news.lock().unwrap().recv()) {
            Ok(News::Stall(stall)) => Stall(*stall).into_py_any(py),
            Ok(News::Spans(spans)) => {
                self.counts.backlog.fetch_sub(spans.len(), Relaxed);
                objects(py, &spans)?.into_py_any(py)
            }
            Err(_) => Ok(py.None()),
        }
    }
}
