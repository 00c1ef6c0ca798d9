//! The cheap stand-in for a scope that `cuda_event.torch` uses in steps whose blocks it does not time.

use super::Track;
use crate::error::Result;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use std::sync::Arc;

/// Each call names the track's work that follows, for a report of a hang.
#[pyclass(frozen, module = "cuda_event._native")]
pub struct Waypoint {
    track: Py<Track>,
    name: Option<Arc<str>>,
}

#[pymethods]
impl Waypoint {
    #[new]
    fn new(track: Py<Track>, name: Option<&str>) -> Self {
        Self { track, name: name.map(Arc::from) }
    }

    fn __call__(&self, py: Python<'_>) -> Result<()> {
        let track = &self.track.get().track;
        track.timeline().check_still_open(py, "Waypoint")?;
        Ok(py.detach(|| track.waypoint(self.name.clone()))?)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.track)
    }
}
