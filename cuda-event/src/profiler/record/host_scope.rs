//! The guard for a stretch of host time.

use super::host_side::HostSide;
use crate::profiler::collect::Collector;
use crate::profiler::inbox::OpenHostScope;
use std::borrow::Cow;
use std::fmt::Display;

/// A named stretch of one thread's time. It ends when dropped.
#[derive(Debug)]
#[must_use = "a scope ends when it is dropped"]
pub struct HostScope<'a> {
    collector: &'a Collector,
    /// `None` if the profiler was off.
    recording: Option<Recording>,
}

#[derive(Debug)]
struct Recording {
    host: HostSide,
    open: OpenHostScope,
}

impl<'a> HostScope<'a> {
    #[inline]
    pub(crate) fn new(collector: &'a Collector, name: impl Into<Cow<'static, str>>) -> Self {
        let pipeline = &collector.pipeline;
        let is_recorded = pipeline.is_enabled() && !pipeline.home.is_elsewhere();
        Self { collector, recording: is_recorded.then(|| Recording::start(collector, name.into())) }
    }

    /// Attaches a value to the span, as [`Scope::arg`](crate::Scope::arg) does.
    pub fn arg(&mut self, key: &str, value: impl Display) -> &mut Self {
        if let Some(recording) = &mut self.recording {
            recording.host.set_argument(key, &value);
        }
        self
    }
}

impl Recording {
    fn start(collector: &Collector, name: Cow<'static, str>) -> Self {
        let host = HostSide::start(name, None);
        Self { open: collector.pipeline.host_scopes.open(&host.label), host }
    }

    fn end(mut self, collector: &Collector) {
        let pipeline = &collector.pipeline;
        if !pipeline.home.is_elsewhere() {
            let ending = self.host.end(Box::default());
            pipeline.host_scopes.close(self.open, self.host.label, ending);
            collector.wake_if_idle();
        }
    }
}

impl Drop for HostScope<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(recording) = self.recording.take() {
            recording.end(self.collector);
        }
    }
}
