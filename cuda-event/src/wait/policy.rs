//! The choice between promptness and CPU time.

/// How a wait trades promptness against CPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitPolicy {
    /// Learns how long a stream's work takes, sleeps through most of it and spins at the end.
    /// With no pattern, it naps for 1% of the time that the work has taken so far.
    #[default]
    Adaptive,
    /// Polls without pause, using a whole core.
    Spin,
    /// Never spins. Naps for an eighth of the time so far, from 0.1 to 1 ms.
    Sleep,
}
