//! What the user of a benchmark has chosen.

use crate::error::{Error, ErrorKind, Result};
use crate::timeline::BorrowedTimeline;
use std::time::Duration;

const MAX_CHOSEN_BATCH: u32 = 16_384;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub time_limit: Duration,
    pub noise_limit: f64,
    pub graph: bool,
    /// These two are `None` unless the user chose. They are then on wherever they can be.
    pub cold_l2: Option<bool>,
    pub check_other_streams: Option<bool>,
    pub strict: bool,
    pub batch: Option<u32>,
    pub repeats: u32,
    pub bytes: Option<u64>,
    pub flops: Option<u64>,
    pub items: Option<u64>,
    /// For an autotuner's run, the longest that its warm-up may take.
    pub tuning: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            time_limit: Duration::from_secs(5),
            noise_limit: 0.005,
            graph: false,
            cold_l2: None,
            check_other_streams: None,
            strict: true,
            batch: None,
            repeats: 1,
            bytes: None,
            flops: None,
            items: None,
            tuning: None,
        }
    }
}

impl Settings {
    pub fn check(&self, timeline: BorrowedTimeline<'_>, call: &'static str) -> Result<()> {
        let only_for_cuda = [
            (self.graph, "OpenCL has no graphs; leave graph off"),
            (
                self.cold_l2 == Some(true),
                "OpenCL does not give the L2 cache's size; leave cold_l2 off",
            ),
            (
                self.check_other_streams == Some(true),
                "OpenCL cannot wait for a whole context; leave check_other_streams off",
            ),
        ];
        for (is_chosen, advice) in only_for_cuda {
            if is_chosen && timeline.stream().is_none() {
                return Err(Error::new(ErrorKind::Unsupported, call, advice));
            }
        }
        let batch = self.batch.unwrap_or(1);
        let advice = if self.noise_limit.is_nan() || self.noise_limit < 0.0 {
            "the noise limit is a share of the mean, such as 0.005 for 0.5%".into()
        } else if !(1..=MAX_CHOSEN_BATCH).contains(&batch) {
            format!("a batch is 1 to {MAX_CHOSEN_BATCH} calls")
        } else if self.repeats == 0 {
            "repeats is how many times the closure does the work, so at least 1".into()
        } else if self.cold_l2 == Some(true) && self.repeats > 1 {
            "the cache cannot be emptied between repeats; leave cold_l2 off".into()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidArgument, call, advice))
    }
}
