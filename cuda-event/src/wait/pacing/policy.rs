//! The choice between promptness and CPU time.

/// How a wait trades promptness against CPU time.
///
/// On Linux, a blocking wait lowers its thread's timer slack while it sleeps, and then restores it.
///
/// # Under load
///
/// The polling thread makes no call that can block, so a thread that is stuck in the driver delays no
/// await. With many waiters, throughput comes before promptness:
///
/// | When | Then |
/// | --- | --- |
/// | two futures wait on one stream, or more than 8 in the process | they use the polling thread, even on an attached tokio runtime |
/// | four or more wait for different markers of one stream, or more than 8 streams are awaited | `Adaptive` stops spinning, and polls a stream at most every 200 µs, or 2 µs times the number of streams if that is longer |
/// | more than 8 threads block in `wait` | they park and the polling thread polls for them, though each still looks every 100 ms; `Spin` waits go on spinning |
/// | more than 8 `Event`s or OpenCL events are awaited | the older ones are asked in turn, on about a quarter of a core, so an end is seen later as their number grows; markers are not affected |
/// | `wait_any` blocks on a long list | it rests between rounds, for up to 20 ms |
/// | over 2,048 callbacks or drops of kept values are overdue | adding one sleeps for up to 1 ms, so that they cannot pile up |
///
/// Each context remembers the steps of about 1,024 streams of other crates that have no marker alive.
/// It forgets further ones, unless a policy was set. For its markers, it keeps up to 8,192 idle untimed
/// events and 32,768 timed ones.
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
