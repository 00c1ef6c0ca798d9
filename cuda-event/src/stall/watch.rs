//! The clock of a watchdog.

use super::report::Report;
use std::time::{Duration, Instant, SystemTime};

const LOOKS_PER_LIMIT: u32 = 32;
const MIN_PERIOD: Duration = Duration::from_millis(1);
/// This keeps the report of a fault, or of a stall's end, prompt under a long limit.
const MAX_PERIOD: Duration = Duration::from_millis(100);
/// Where torchrun, Open MPI, MPICH and Slurm put a process's rank.
const RANK_VARIABLES: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

/// Measures how long a watchdog has been watching, and starts its reports.
///
/// A debugger or a batch scheduler can stop the whole process for hours, and that is no stall. So
/// time is counted from one look to the next, and a long gap between two counts for little.
#[derive(Clone, Debug)]
pub struct Watch {
    limit: Duration,
    rank: Option<u64>,
    last_tick: Instant,
    watched: Duration,
}

impl Watch {
    /// Starts the clock, for stalls that last for `limit`. It reads the rank from the environment.
    pub fn new(limit: Duration) -> Self {
        let rank = |variable| std::env::var(variable).ok()?.trim().parse().ok();
        let rank = RANK_VARIABLES.into_iter().find_map(rank);
        Self { limit, rank, last_tick: Instant::now(), watched: Duration::ZERO }
    }

    /// Returns how long something must be stuck to be a stall.
    pub fn limit(&self) -> Duration {
        self.limit
    }

    /// Returns the process's rank in its job, if it has one.
    pub fn rank(&self) -> Option<u64> {
        self.rank
    }

    /// Returns how long to sleep between looks.
    pub fn period(&self) -> Duration {
        (self.limit / LOOKS_PER_LIMIT).clamp(MIN_PERIOD, MAX_PERIOD)
    }

    /// Returns how long the process has run since `new`. Call it at each look.
    pub fn tick(&mut self) -> Duration {
        self.tick_at(Instant::now())
    }

    fn tick_at(&mut self, now: Instant) -> Duration {
        let gap = now - std::mem::replace(&mut self.last_tick, now);
        self.watched += gap.min(4 * self.period());
        self.watched
    }

    /// Returns the time as reports give it.
    pub fn time_of_day() -> impl std::fmt::Display {
        // A clock that is set before 1970 cannot be formatted.
        humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH))
    }

    /// Starts a report with the time, the host, the process and its rank, and then `headline`.
    pub fn report(&self, headline: impl std::fmt::Display) -> Report {
        let time = Self::time_of_day();
        let host = gethostname::gethostname();
        let host = host.to_string_lossy();
        let process = std::process::id();
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        Report::new(&format_args!(
            "cuda-event [{time}, host {host}, process {process}{rank}] {headline}"
        ))
    }
}

#[test]
fn time_passes_while_the_process_runs_and_hardly_while_it_is_stopped() {
    for limit in [Duration::from_millis(50), Duration::from_secs(120)] {
        let mut watch = Watch::new(limit);
        let period = watch.period();
        (0..10).for_each(|_| _ = watch.tick_at(watch.last_tick + period));
        assert_eq!(watch.watched, 10 * period);
        assert!(watch.tick_at(watch.last_tick + 100 * limit) <= 10 * period + limit / 8);
    }
}
