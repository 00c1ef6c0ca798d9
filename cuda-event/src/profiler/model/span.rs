//! One finished scope.

use super::label::{Ending, Label};
use super::moment::STATED_ERROR;
use super::path::Path;
use super::thread::ScopeThread;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_FINE_TICK: u32 = 100;

/// One finished scope, or one replay of a scope in a graph.
#[derive(Clone, Debug)]
pub struct Span {
    pub(crate) label: Arc<Label>,
    pub(crate) ending: Ending,
    pub(crate) id: u64,
    pub(crate) parent: Option<u64>,
    pub(crate) start: Duration,
    pub(crate) start_error: Duration,
    pub(crate) duration: Duration,
    /// In nanoseconds, the step of the clock that gave the duration. Zero if it is unknown.
    pub(crate) tick: u32,
    pub(crate) host_start: Duration,
    pub(crate) host_bound: Option<Duration>,
    pub(crate) replayed: bool,
    /// These two serve only to add it to its row, so a loaded span lacks them.
    pub(crate) path: Path,
    pub(crate) holds_samples: bool,
}

impl Span {
    /// Makes the span of a scope's time on the host. A device scope's span starts from this too.
    pub(crate) fn on_host(
        label: Arc<Label>,
        parent: Option<u64>,
        ending: Ending,
        epoch: Instant,
    ) -> Self {
        Self {
            id: label.id,
            parent,
            start: label.began - epoch,
            start_error: Duration::ZERO,
            duration: ending.host_duration,
            tick: 0,
            host_start: label.began - epoch,
            host_bound: None,
            replayed: false,
            path: Path::default(),
            holds_samples: false,
            label,
            ending,
        }
    }

    #[cfg(test)]
    pub(crate) fn for_test(name: &'static str) -> Self {
        let label = Label::now(name.into(), None);
        Self::on_host(label.clone(), None, Ending::default(), label.began)
    }

    /// Returns the scope's name.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// Returns its track's name, or `None` for a host scope.
    pub fn track(&self) -> Option<&str> {
        self.label.track_name()
    }

    /// Returns a number that no other span in this process has.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Returns the [`id`](Self::id) of the span that this one started in.
    ///
    /// That is the innermost open scope of its track, or of its thread for a host scope. In a
    /// graph, only scopes of the same capture count.
    pub fn parent(&self) -> Option<u64> {
        self.parent
    }

    /// Returns the thread that opened the scope.
    pub fn thread(&self) -> &ScopeThread {
        &self.label.thread
    }

    /// Returns the keys and values that were given to [`Scope::arg`](crate::Scope::arg).
    pub fn args(&self) -> impl Iterator<Item = (&str, &str)> {
        self.ending.arguments.iter()
    }

    /// Returns when the work started, on the host's clock since
    /// [`Profile::epoch`](crate::Profile::epoch).
    pub fn start(&self) -> Duration {
        self.start
    }

    /// Returns how far off [`start`](Self::start) may be, if that is more than 50 µs.
    ///
    /// That happens while the device is too busy to be compared with the host's clock. The
    /// duration is not affected.
    pub fn start_uncertainty(&self) -> Option<Duration> {
        (self.start_error > STATED_ERROR).then_some(self.start_error)
    }

    /// Returns how long the work took.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Returns how far off [`duration`](Self::duration) may be, if the device's clock is coarse.
    ///
    /// Before Hopper, the clock that times scopes in graphs ticks about once a microsecond. The
    /// mean of many spans is still right.
    pub fn duration_uncertainty(&self) -> Option<Duration> {
        (self.tick > MAX_FINE_TICK).then(|| Duration::from_nanos(self.tick.into()))
    }

    /// Returns how much of [`duration`](Self::duration) was bound by the host.
    ///
    /// That is the time for which the device had passed the track's latest start or end of a scope,
    /// and the host had yet to queue the next. The rest was queued ahead, so the host did not delay it.
    /// A host that waits for the device there, as in a synchronisation, looks the same as a slow one.
    ///
    /// It is zero for a replay. It is `None` for a host scope, and if the clocks were compared too
    /// roughly to tell.
    pub fn host_bound(&self) -> Option<Duration> {
        self.host_bound
    }

    /// Returns whether it is from a graph's replay. Its host times are then the capture's.
    pub fn is_replayed(&self) -> bool {
        self.replayed
    }

    /// Returns when the host opened the scope, since [`Profile::epoch`](crate::Profile::epoch).
    pub fn host_start(&self) -> Duration {
        self.host_start
    }

    /// Returns how long the host kept the scope open.
    pub fn host_duration(&self) -> Duration {
        self.ending.host_duration
    }
}
