//! Reasons to doubt a benchmark's figure.

use std::fmt;
use std::time::Duration;

/// A reason to doubt a [`Measurement`](crate::Measurement). `Display` explains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// The interval is so short that the work probably went to another stream.
    NearlyEmpty,
    /// The graph method captured no work.
    EmptyGraph,
    /// The device's clock was under 90% of its peak after a tenth of the samples or more.
    #[non_exhaustive]
    Throttled {
        /// The rate that the slowest tenth of the samples did not exceed.
        clock_mhz: u32,
        /// The device's highest rate.
        peak_mhz: u32,
    },
    /// The closure leaves work on another stream. This is an error unless
    /// [`strict`](crate::Benchmark::strict) is off.
    #[non_exhaustive]
    OtherStream {
        /// How long it went on after the timed stream had finished, for each call.
        overhang: Duration,
    },
    /// Another process or thread disturbed the samples. This is an error unless
    /// [`strict`](crate::Benchmark::strict) is off.
    SharedDevice,
    /// The driver cannot show work on other streams. This is an error unless
    /// [`strict`](crate::Benchmark::strict) is off.
    OtherStreamsUnchecked,
    /// Other clients of MPS may be running at the same time, unseen. This is an error unless
    /// [`strict`](crate::Benchmark::strict) is off.
    UnderMps,
    /// The calls add less than the noise of what comes before each, so the median is an upper bound.
    LostInNoise,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NearlyEmpty => {
                f.write_str("the interval is nearly empty; did the work go to another stream?")
            }
            Self::EmptyGraph => {
                f.write_str("the graph captured nothing; did the work go to another stream?")
            }
            Self::Throttled { clock_mhz, peak_mhz } => write!(
                f,
                "the device's clock was throttled to {clock_mhz} MHz of {peak_mhz}; \
                 check its power limit, its temperature and any locked clocks"
            ),
            Self::OtherStream { overhang } => write!(
                f,
                "each call left {overhang:.2?} of work on another stream, which is not counted; \
                 make the timed stream wait for that one"
            ),
            Self::SharedDevice => f.write_str(
                "another process or thread is using the device, and the calls could not be timed \
                 between its work; stop it, or use another device",
            ),
            Self::OtherStreamsUnchecked => f.write_str(
                "this driver cannot show work that is left on another stream; if you know that there \
                 is none, turn check_other_streams off",
            ),
            Self::UnderMps => f.write_str(
                "under MPS, other processes' kernels can slow the calls unseen; run without it, or \
                 turn strict off if no other client is running",
            ),
            Self::LostInNoise => f.write_str(
                "the calls add less than the noise of the setup and the flushes, so the figure is \
                 only an upper bound; raise the time limit, or turn cold_l2 off",
            ),
        }
    }
}
