//! Scopes as context managers.

use crate::error::{Result, refusal, unless_interrupt};
use crate::python_call::text;
use crate::stream::Stream;
use cuda_event::{Error, ErrorKind, Profiler, StreamExt, Track};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// Where a scope is recorded.
pub struct Place {
    /// `None` for a host scope.
    pub track: Option<Arc<Track<Stream>>>,
    pub profiler: Profiler,
    /// The Python object that the others came from. It comes last so that they are never the last
    /// to go, since only its drop lets go of the GIL.
    pub owner: Py<PyAny>,
}

enum Guard<'a> {
    Track(cuda_event::Scope<'a>),
    Host(cuda_event::HostScope<'a>),
}

self_cell::self_cell! {
    struct Open {
        owner: Place,
        #[covariant]
        dependent: OptionalGuard,
    }
}

type OptionalGuard<'a> = Option<Guard<'a>>;

/// A named stretch of a track's work or of a thread's time, for one `with` block.
#[pyclass(module = "cuda_event")]
pub struct Scope {
    name: String,
    arguments: Option<Py<PyDict>>,
    /// Taken when the block is entered.
    place: Option<Place>,
    /// Ending a scope uses its stream, so that happens only after checking that it is still open.
    open: Option<ManuallyDrop<Open>>,
    /// An open scope's stream object. It is hidden from the garbage collector, which could
    /// otherwise finalize the stream before the scope's drop uses it.
    stream_in_use: Option<Py<PyAny>>,
}

impl Scope {
    pub fn new(place: Place, name: String, args: Option<&Bound<'_, PyDict>>) -> Self {
        let arguments = args.map(|args| args.clone().unbind());
        Self { name, arguments, place: Some(place), open: None, stream_in_use: None }
    }

    /// Formats the arguments only if they will be kept, since a tensor's text waits for the device.
    fn take_arguments(&mut self, py: Python<'_>, place: &Place) -> Result<Vec<(String, String)>> {
        let Some(arguments) = self.arguments.take() else { return Ok(Vec::new()) };
        if !place.profiler.is_enabled() {
            place.check_still_open(py)?;
            if !place.stream().map_or(Ok(false), StreamExt::is_capturing)? {
                return Ok(Vec::new());
            }
        }
        arguments.bind(py).iter().map(|(key, value)| Ok((text(&key)?, text(&value)?))).collect()
    }

    fn start<'a>(&mut self, place: &'a Place) -> Result<Guard<'a>, Error> {
        let name = std::mem::take(&mut self.name);
        Ok(match &place.track {
            Some(track) => Guard::Track(track.scope(name)?),
            None => Guard::Host(place.profiler.host_scope(name)),
        })
    }

    fn set_argument(&mut self, key: &str, value: &str) {
        let Some(open) = &mut self.open else { return };
        open.with_dependent_mut(|_, guard| match guard {
            Some(Guard::Track(scope)) => _ = scope.arg(key, value),
            Some(Guard::Host(scope)) => _ = scope.arg(key, value),
            None => {}
        });
    }

    /// Gives `change` the guard of a track's open scope, which it may take.
    fn change_guard(
        &mut self,
        call: &'static str,
        change: impl FnOnce(&mut OptionalGuard<'_>),
    ) -> Result<()> {
        let open = self.open.as_mut().filter(|open| open.borrow_owner().track.is_some());
        let refused =
            || refusal(ErrorKind::InvalidArgument, call, "call it in the block of a track's scope");
        open.map(|open| open.with_dependent_mut(|_, guard| change(guard))).ok_or_else(refused)
    }

    fn enter(&mut self, py: Python<'_>) -> Result<()> {
        let place = self.place.take().ok_or_else(|| {
            refusal(ErrorKind::InvalidArgument, "Scope", "it covers one block; make a new scope")
        })?;
        let arguments = self.take_arguments(py, &place)?;
        // Formatting an argument runs the user's code, which may have closed the stream.
        place.check_still_open(py)?;
        place.check_same_stream(py)?;
        place.stream().map_or(Ok(()), |stream| stream.check_is_current(py, "Scope"))?;
        let open = Open::try_new(place, |place| py.detach(|| self.start(place).map(Some)))?;
        self.stream_in_use = open.borrow_owner().stream().map(|it| it.object().clone_ref(py));
        self.open = Some(ManuallyDrop::new(open));
        arguments.iter().for_each(|(key, value)| self.set_argument(key, value));
        Ok(())
    }

    fn end(&mut self, py: Python<'_>) -> Result<()> {
        self.open.iter().try_for_each(|open| open.borrow_owner().check_still_open(py))?;
        let Some(open) = self.open.take() else { return Ok(()) };
        let _stream_in_use = self.stream_in_use.take();
        // The scope ends even if this fails, or it would be reported as a stall.
        let same_stream = open.borrow_owner().check_same_stream(py);
        let ended = ManuallyDrop::into_inner(open).with_dependent_mut(|place, guard| {
            let Some(Guard::Track(scope)) = guard.take() else { return Ok(()) };
            // Unlike a drop, `end` reports failures, but it records even if the profiler is off.
            py.detach(
                move || if place.profiler.is_enabled() { scope.end().map(drop) } else { Ok(()) },
            )
        });
        same_stream.and_then(|()| Ok(ended?))
    }
}

#[pymethods]
impl Scope {
    fn __enter__(mut this: PyRefMut<'_, Self>) -> Result<PyRefMut<'_, Self>> {
        let py = this.py();
        this.enter(py).map(|()| this)
    }

    fn arg(&mut self, key: &str, value: &Bound<'_, PyAny>) -> Result<()> {
        if self.open.is_none() {
            return Err(refusal(ErrorKind::InvalidArgument, "Scope.arg", "call it in the block"));
        }
        self.set_argument(key, &text(value)?);
        Ok(())
    }

    fn mark_sampled(&mut self) -> Result<()> {
        self.change_guard("Scope.mark_sampled", |guard| {
            if let Some(Guard::Track(scope)) = guard {
                scope.mark_sampled();
            }
        })
    }

    fn cancel(&mut self) -> Result<()> {
        self.change_guard("Scope.cancel", |guard| {
            if let Some(Guard::Track(scope)) = guard.take() {
                scope.cancel();
            }
        })?;
        drop((self.open.take().map(ManuallyDrop::into_inner), self.stream_in_use.take()));
        Ok(())
    }

    #[pyo3(signature = (kind, /, *_details))]
    fn __exit__(&mut self, kind: &Bound<'_, PyAny>, _details: &Bound<'_, PyTuple>) -> Result<()> {
        let ended = self.end(kind.py());
        // The block's own exception says more than a failure that follows from it.
        if kind.is_none() { ended } else { Ok(unless_interrupt(kind.py(), ended).map(drop)?) }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let place = self.open.as_ref().map(|open| open.borrow_owner()).or(self.place.as_ref());
        visit.call(&self.arguments)?;
        visit.call(place.map(|place| &place.owner))
    }
}

/// Ctrl-C can skip or interrupt `__exit__`. A scope left open would be reported as a stall.
impl Drop for Scope {
    fn drop(&mut self) {
        if self.open.is_some() {
            Python::attach(|py| {
                let in_flight = PyErr::take(py);
                _ = self.end(py);
                // The stream is gone, so the scope cannot end.
                if let Some(mut open) = self.open.take().map(ManuallyDrop::into_inner) {
                    open.with_dependent_mut(|_, guard| {
                        if let Some(Guard::Track(scope)) = guard.take() {
                            scope.abandon();
                        }
                    });
                }
                in_flight.into_iter().for_each(|error| error.restore(py));
            });
        }
    }
}

impl Place {
    fn stream(&self) -> Option<&Stream> {
        self.track.as_ref().map(|track| track.timeline())
    }

    fn check_still_open(&self, py: Python<'_>) -> Result<()> {
        self.stream().map_or(Ok(()), |stream| stream.check_still_open(py, "Scope"))
    }

    fn check_same_stream(&self, py: Python<'_>) -> Result<()> {
        self.stream().map_or(Ok(()), |stream| stream.check_same_stream(py, "Scope"))
    }
}
