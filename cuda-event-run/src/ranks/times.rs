//! How often a rank looks at its job's folder, and how long ranks wait for each other.

use std::time::Duration;

const PERIOD_ON_ONE_HOST: Duration = Duration::from_millis(50);
const MIN_SHARED_PERIOD: Duration = Duration::from_secs(1);
/// So a job of any size looks at a shared folder at most 500 times a second.
const PERIOD_FOR_EACH_RANK: Duration = Duration::from_millis(2);
/// How long a rank has for its answer, once it has looked.
const TIME_TO_ANSWER: Duration = Duration::from_secs(3);
pub const MARGIN: Duration = Duration::from_secs(1);
/// A rank on this host normally answers well within this. It is all the time that there is after a
/// fault, since the launcher will soon kill every rank.
pub const BRIEF_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Times {
    pub period: Duration,
    pub for_answers: Duration,
    /// This leaves the judge time to see the inquiry, and to read the answers.
    pub for_verdict: Duration,
}

impl Times {
    pub fn new(size: u32, is_shared: bool) -> Self {
        let for_size = PERIOD_FOR_EACH_RANK * size * u32::from(is_shared);
        let period = if is_shared { for_size.max(MIN_SHARED_PERIOD) } else { PERIOD_ON_ONE_HOST };
        let for_answers = period + TIME_TO_ANSWER;
        Self { period, for_answers, for_verdict: period + for_answers + MARGIN + 2 * for_size }
    }
}
