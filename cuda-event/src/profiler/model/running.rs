//! A scope that has started on the device and not ended.

use super::label::Label;
use crate::text::Plain;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
        self.label.track.as_ref().map_or("", |track| &track.key.name)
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
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outer.iter().try_for_each(|outer| write!(f, "{} > ", Plain(&outer.name)))?;
        write!(f, "{} on {}, for {:.1?}", Plain(self.name()), Plain(self.track()), self.age)
    }
}
