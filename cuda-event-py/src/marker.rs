//! `mark`, and its result.

use crate::completion::{Completion, Work};
use crate::device::Device;
use crate::error::Result;
use crate::keep_alive::keep_alive;
use crate::python_call::HASH;
use crate::stream::Stream;
use cuda_event::StreamExt;
use pyo3::prelude::*;

/// One point in one stream, made by `mark`.
#[pyclass(frozen, extends = Completion, module = "cuda_event")]
pub struct Marker;

impl Marker {
    pub fn wrap(py: Python<'_>, marker: cuda_event::Marker) -> PyResult<Bound<'_, Self>> {
        let base = PyClassInitializer::from(Completion(Work::Marker(marker.into())));
        Bound::new(py, base.add_subclass(Self))
    }
}

#[pymethods]
impl Marker {
    fn keep_alive(this: &Bound<'_, Self>, obj: &Bound<'_, PyAny>) -> Result<()> {
        let Work::Marker(marker) = &this.as_super().get().0 else { unreachable!("see `wrap`") };
        keep_alive(marker, obj)
    }
}

#[pyfunction]
#[pyo3(signature = (stream, key=None, *, device=None))]
pub fn mark<'py>(
    stream: &Bound<'py, PyAny>,
    key: Option<&Bound<'py, PyAny>>,
    device: Option<Device>,
) -> Result<Bound<'py, Marker>> {
    let key = key.map(|key| HASH.call(key.py(), (key,))?.extract::<isize>()).transpose()?;
    let py = stream.py();
    let stream = Stream::of(stream, device, "mark")?;
    // A record blocks while the stream's queue is full, and stall handlers must still run then.
    let marker = py.detach(|| key.map_or_else(|| stream.mark(), |key| stream.mark_keyed(key)))?;
    Ok(Marker::wrap(py, marker)?)
}
