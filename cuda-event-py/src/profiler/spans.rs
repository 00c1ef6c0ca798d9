//! Spans as Python's objects: each a `cuda_event.Span`, or a flat dictionary.

use crate::python_call::Function;
use cuda_event::Span;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{IntoPyObjectExt, ffi, intern};
use std::collections::{BTreeMap, HashMap};

/// The fields of a `cuda_event.Span`, apart from `args`.
const COLUMNS: [&str; 8] =
    ["name", "track", "id", "parent", "start", "duration", "is_replayed", "host_bound"];

/// Makes each distinct text once, since a million spans have only a few names.
struct Converter<'a, 'py> {
    py: Python<'py>,
    columns: [Bound<'py, PyString>; COLUMNS.len()],
    texts: HashMap<&'a str, Bound<'py, PyString>>,
}

impl<'a, 'py> Converter<'a, 'py> {
    fn new(py: Python<'py>) -> Self {
        Self { py, columns: COLUMNS.map(|name| PyString::intern(py, name)), texts: HashMap::new() }
    }

    fn text(&mut self, text: &'a str) -> Bound<'py, PyString> {
        self.texts.entry(text).or_insert_with(|| PyString::new(self.py, text)).clone()
    }

    /// Gives `set` the name and the value of each column.
    fn columns(
        &mut self,
        span: &'a Span,
        mut set: impl FnMut(&Bound<'py, PyString>, &Bound<'py, PyAny>) -> PyResult<()>,
    ) -> PyResult<()> {
        let py = self.py;
        let values: [_; COLUMNS.len()] = [
            self.text(span.name()).into_any(),
            span.track().map(|track| self.text(track)).into_bound_py_any(py)?,
            span.id().into_bound_py_any(py)?,
            span.parent().into_bound_py_any(py)?,
            span.start().as_secs_f64().into_bound_py_any(py)?,
            span.duration().as_secs_f64().into_bound_py_any(py)?,
            span.is_replayed().into_bound_py_any(py)?,
            span.host_bound().map(|time| time.as_secs_f64()).into_bound_py_any(py)?,
        ];
        self.columns.iter().zip(&values).try_for_each(|(name, value)| set(name, value))
    }
}

fn sorted_args(span: &Span) -> BTreeMap<&str, &str> {
    span.args().collect()
}

pub fn objects<'py>(py: Python<'py>, spans: &[Span]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    static BLANK: Function = Function::new("cuda_event._profile", "blank_span");
    let mut converter = Converter::new(py);
    let object = |span| {
        let object = BLANK.call(py, ())?;
        converter.columns(span, |name, value| set_frozen(&object, name, value))?;
        set_frozen(&object, intern!(py, "args"), &sorted_args(span).into_bound_py_any(py)?)?;
        Ok(object)
    };
    spans.iter().map(object).collect()
}

/// This is what a frozen dataclass's `__init__` does for each field, at several times the cost.
fn set_frozen(
    object: &Bound<'_, PyAny>,
    name: &Bound<'_, PyString>,
    value: &Bound<'_, PyAny>,
) -> PyResult<()> {
    // SAFETY: all three are alive, and this thread has the GIL.
    match unsafe { ffi::PyObject_GenericSetAttr(object.as_ptr(), name.as_ptr(), value.as_ptr()) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(object.py())),
    }
}

pub fn records<'py>(py: Python<'py>, spans: &[Span]) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let (mut converter, arguments) = (Converter::new(py), inherited_arguments(py, spans)?);
    // A copy has its keys in place, so it need not grow.
    let blank = PyDict::new(py);
    converter.columns.iter().try_for_each(|name| blank.set_item(name, py.None()))?;
    let record = |span| {
        let record = blank.copy()?;
        converter.columns(span, |name, value| record.set_item(name, value))?;
        if let Some(arguments) = arguments.get(&span.id()) {
            record.update(arguments.as_mapping())?;
        }
        Ok(record)
    };
    spans.iter().map(record).collect()
}

/// Returns each span with the id of the innermost one that holds it whole, and holders first. That
/// is its parent, unless the parent ended before it did.
pub fn with_holders(spans: &[Span]) -> impl Iterator<Item = (&Span, Option<u64>)> {
    // A span starts after its parent, so it has the greater id. A track's are listed as they end.
    let mut parents_first: Vec<_> = spans.iter().enumerate().collect();
    parents_first.sort_by_key(|(_, span)| span.id());
    let mut seen = Vec::<(u64, usize, Option<u64>)>::with_capacity(spans.len());
    parents_first.into_iter().map(move |(end, span)| {
        let find = |id| seen.binary_search_by_key(&id, |it| it.0).ok().map(|index| seen[index]);
        let mut holder = span.parent();
        while let Some((.., outer)) = holder.and_then(find).filter(|it| it.1 < end) {
            // Only a damaged profile could lead round a loop.
            holder = outer.filter(|outer| Some(*outer) < holder);
        }
        seen.push((span.id(), end, holder));
        (span, holder)
    })
}

/// Returns each span's own arguments and those of the spans around it, by id, if there are any.
fn inherited_arguments<'py>(
    py: Python<'py>,
    spans: &[Span],
) -> PyResult<HashMap<u64, Bound<'py, PyDict>>> {
    let mut found = HashMap::<_, Bound<'py, PyDict>>::new();
    for (span, holder) in with_holders(spans) {
        let mut all = holder.and_then(|holder| found.get(&holder)).cloned();
        if span.args().next().is_some() {
            let own = all.map_or_else(|| Ok(PyDict::new(py)), |inherited| inherited.copy())?;
            for (key, value) in sorted_args(span) {
                let prefix = if COLUMNS.contains(&key) { "arg_" } else { "" };
                own.set_item(format!("{prefix}{key}"), value)?;
            }
            all = Some(own);
        }
        found.extend(all.map(|all| (span.id(), all)));
    }
    Ok(found)
}
