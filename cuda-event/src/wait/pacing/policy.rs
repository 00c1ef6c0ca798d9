//! The choice between promptness and CPU time.

/// How a wait trades promptness against CPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitPolicy {
    /// Keeps the GPU about as busy as a spin does. It learns how long steps take, sleeps through
    /// most of each and spins at the end. With no pattern, it takes sleeps of 35 µs.
    #[default]
    Adaptive,
    /// Polls without a break, using a whole core.
    Spin,
    /// Uses the least CPU, and never spins. Sleeps for an eighth of the time so far, from 0.1 to 1 ms.
    /// After a second, it sleeps for a thousandth of the time so far, up to 10 ms.
    Sleep,
}
