//! What the command tells the library. It goes through the environment, which children inherit.

use std::time::Duration;

pub const VARIABLE: &str = "CUDA_EVENT_RUN";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub stall: Duration,
    pub abort: bool,
    pub verbose: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { stall: Duration::from_secs(120), abort: false, verbose: false }
    }
}

impl Settings {
    /// A program may clear the variable for its children, who then get the defaults.
    pub fn inherited() -> Self {
        std::env::var(VARIABLE).ok().and_then(|text| Self::decode(&text)).unwrap_or_default()
    }

    /// Says what a program goes without, where we cannot see it.
    pub fn what_is_lost(self) -> &'static str {
        if self.abort {
            "without cheap waits or hang reports, and --abort does not guard it"
        } else {
            "without cheap waits or hang reports"
        }
    }

    pub fn encode(self) -> String {
        let Self { stall, abort, verbose } = self;
        format!("{},{abort},{verbose}", stall.as_secs_f64())
    }

    fn decode(text: &str) -> Option<Self> {
        let mut fields = text.split(',');
        let stall = parse_limit(fields.next()?).ok()?;
        let mut flag = || fields.next()?.parse().ok();
        Some(Self { stall, abort: flag()?, verbose: flag()? })
    }
}

/// Reads a length of time as people write it. A bare number is seconds.
pub fn parse_limit(text: &str) -> Result<Duration, &'static str> {
    // In lower case, since humantime would take `2M` for two months.
    let text = text.trim().to_lowercase();
    let limit = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    let allowed = "give a length of time above zero, such as 90, 90s, 1.5m or 2h";
    limit.filter(|limit| !limit.is_zero()).ok_or(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_however_it_is_written() {
        for text in ["90", " 90.0 ", "90s", "90 seconds", "1.5m", "1.5M", "1m30s", "90000ms"] {
            assert_eq!(parse_limit(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "0s", "-5", "nan", "inf", "1,5m", "1:30", "soon"] {
            assert!(parse_limit(text).is_err(), "{text}");
        }
    }

    #[test]
    fn settings_survive_the_environment() {
        let stall = Duration::from_millis(1500);
        let settings = Settings { stall, abort: true, verbose: false };
        assert_eq!(Settings::decode(&settings.encode()), Some(settings));
        assert_eq!(Settings::decode("rubbish"), None);
    }
}
