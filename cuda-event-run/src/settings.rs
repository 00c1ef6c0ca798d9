//! What the command tells the library. It goes through the environment, which children inherit.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

pub const VARIABLE: &str = "CUDA_EVENT_RUN";
/// The driver's variables for where it writes a dump, and where it takes a request for one.
pub const DUMP_FILE: &str = "CUDA_COREDUMP_FILE";
pub const DUMP_PIPE: &str = "CUDA_COREDUMP_PIPE";

const DEFAULT_STALL: Duration = Duration::from_secs(120);

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("limit").multiple(true))]
#[serde(default)]
pub struct Settings {
    /// Report a wait in which the GPU makes no progress for this long, such as 90s or 1.5m [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_limit, allow_hyphen_values = true, group = "limit")]
    pub stall: Option<Duration>,
    /// Report a process that has used the GPU, and then gives it no work for this long
    #[arg(long, value_name = "TIME", value_parser = parse_limit, allow_hyphen_values = true, group = "limit")]
    pub silence: Option<Duration>,
    /// Exit with status 124 once --stall or --silence has run out; needs one of them
    #[arg(long, requires = "limit")]
    pub abort: bool,
    /// At a fault or an abort, keep a dump of the GPU and name the kernel that was running
    #[arg(long)]
    pub dump: bool,
    /// Compare ranks on several hosts through this shared folder, and keep their reports there
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    pub reports: Option<PathBuf>,
    /// At exit, print the number of waits, their time and the CPU that they used
    #[arg(long)]
    pub verbose: bool,
}

/// A program may clear the variable for its children, who then get the defaults.
pub fn inherited() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let text = std::env::var(VARIABLE).unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_default()
    });
    &SETTINGS
}

impl Settings {
    pub fn stall_limit(&self) -> Duration {
        self.stall.unwrap_or(DEFAULT_STALL)
    }

    /// Adds what a command around this one was given, so that a site's guard stays on.
    pub fn within(self, outer: &Self) -> Self {
        // A limit that was given only for a report must not end the program.
        let limit = |of: fn(&Self) -> Option<Duration>| match (self.abort, outer.abort) {
            (true, false) => of(&self),
            (false, true) => of(outer),
            (true, true) => of(&self).into_iter().chain(of(outer)).min(),
            (false, false) => of(&self).or(of(outer)),
        };
        Self {
            stall: limit(|it| it.stall),
            silence: limit(|it| it.silence),
            abort: self.abort || outer.abort,
            dump: self.dump || outer.dump,
            verbose: self.verbose || outer.verbose,
            reports: self.reports.or_else(|| outer.reports.clone()),
        }
    }

    /// Says what a program goes without, where we cannot see it.
    pub fn what_is_lost(&self) -> &'static str {
        if self.abort {
            "without cheap waits or reports, and --abort does not guard it"
        } else {
            "without cheap waits or reports"
        }
    }
}

/// Reads a length of time as people write it. A bare number is seconds.
pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    // In lower case, since humantime would take `2M` for two months.
    let text = text.trim().to_lowercase();
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    time.ok_or("give a length of time, such as 90, 90s, 1.5m or 2h")
}

pub fn parse_limit(text: &str) -> Result<Duration, &'static str> {
    let allowed = "give a length of time above zero, such as 90, 90s, 1.5m or 2h";
    parse_time(text).ok().filter(|limit| !limit.is_zero()).ok_or(allowed)
}

/// A shell does not expand the sign in `--reports=~/logs`.
pub fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::var_os("HOME")) {
        (Ok(rest), Some(home)) => PathBuf::from(home).join(rest),
        _ => path,
    }
}

/// This leaves the folder alone, since a slow one must not hold the program up.
fn parse_folder(text: &str) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(expand_home(text.into()))?;
    anyhow::ensure!(path.to_str().is_some(), "{} is not valid UTF-8", path.display());
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_limit_that_came_with_abort_ends_the_program() {
        let [short, long] = [1, 60].map(|seconds| Some(Duration::from_secs(seconds)));
        let reporting = Settings { stall: short, silence: short, ..Settings::default() };
        let aborting = Settings { stall: long, abort: true, ..Settings::default() };
        assert_eq!(reporting.clone().within(&aborting), aborting);
        assert_eq!(aborting.clone().within(&reporting), aborting);
        let strict = Settings { stall: short, ..aborting.clone() };
        assert_eq!(aborting.within(&strict), strict);
        let inner = Settings { stall: long, ..Settings::default() };
        assert_eq!(inner.within(&reporting), Settings { stall: long, ..reporting });
    }

    #[test]
    fn a_limit_is_read_however_it_is_written() {
        for text in ["90", " 90.0 ", "90s", "90 seconds", "1.5m", "1.5M", "1m30s", "90000ms"] {
            assert_eq!(parse_limit(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "0s", "-5", "nan", "inf", "1,5m", "1:30", "soon"] {
            assert!(parse_limit(text).is_err(), "{text}");
        }
    }
}
