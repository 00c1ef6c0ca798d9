//! A scope that has started on the device and not ended.

use super::label::Label;
use crate::text::{Plain, shortened};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

const OUTERMOST_SHOWN: usize = 2;
const INNERMOST_SHOWN: usize = 3;
const MAX_OUTER_BYTES: usize = 80;
const MAX_OWN_BYTES: usize = 320;

/// A scope that has started on the device and not ended, from
/// [`Profiler::running`](crate::Profiler::running).
#[derive(Clone, Debug)]
pub struct Running {
    pub(crate) id: u64,
    pub(crate) label: Arc<Label>,
    pub(crate) outer: Vec<Arc<Label>>,
    #[cfg_attr(not(feature = "trace"), expect(dead_code))]
    pub(crate) started: Instant,
    pub(crate) age: Duration,
}

impl Running {
    /// Returns its track's name.
    pub fn track(&self) -> &str {
        self.label.track_name().unwrap_or_default()
    }

    /// Returns the scope's name.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// Returns the names of the scopes around it, from the outermost, and then its own.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.outer.iter().chain([&self.label]).map(|label| &*label.name)
    }

    /// Returns how long it had been running on the device, at the least.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// Returns the part of this scope that follows a waypoint, as if it were a scope inside it.
    pub(crate) fn after_waypoint(mut self, name: &str) -> Self {
        let label = Label::now(name.to_owned().into(), self.label.track.clone());
        self.outer.push(std::mem::replace(&mut self.label, label));
        self
    }

    /// Shows the scopes around it with their arguments, then itself and its track. A long path
    /// loses its middle, so that the scope's own name always fits in a report.
    pub(crate) fn place(&self) -> String {
        let (first, rest) = self.outer.split_at(self.outer.len().min(OUTERMOST_SHOWN));
        let (hidden, last) = rest.split_at(rest.len().saturating_sub(INNERMOST_SHOWN));
        let outer = |label: &Arc<Label>| described(label, MAX_OUTER_BYTES);
        let mut path: Vec<String> = first.iter().map(outer).collect();
        path.extend((!hidden.is_empty()).then(|| "...".into()));
        path.extend(last.iter().map(outer).chain([described(&self.label, MAX_OWN_BYTES)]));
        format!("{} on {}", path.join(" > "), shortened(&Plain(self.track()), MAX_OUTER_BYTES))
    }
}

fn described(label: &Label, room: usize) -> String {
    let arguments = label.arguments_so_far();
    let pairs: Vec<_> = arguments.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let pairs = if pairs.is_empty() { String::new() } else { format!(" ({})", pairs.join(", ")) };
    shortened(&Plain(&format!("{}{pairs}", label.name)), room)
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, for {:.1?}", self.place(), self.age)
    }
}
