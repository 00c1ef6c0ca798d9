//! Asks streams whether they have work, on a thread of its own.
//!
//! The question blocks while a launch is blocked in that stream, which is just what happens behind
//! a hung kernel. The watchdog must not block, so it takes an answer that has not come for "busy".

use crate::os::threads::{self, DriverAccess};
use crate::profiler::cuda::Probe;
use crate::profiler::model::{Load, SharedTimeline};
use std::sync::{Arc, OnceLock, mpsc};

/// It holds `None` if the stream could not be asked.
pub(super) type Answer = Arc<OnceLock<Option<Load>>>;

type Question = (Arc<SharedTimeline>, Option<Probe>, Answer);

/// Its thread starts at the first question, and ends after the last.
#[derive(Default)]
pub(super) struct StreamAsker(Option<mpsc::Sender<Question>>);

impl StreamAsker {
    pub fn ask(&mut self, stream: Option<Arc<SharedTimeline>>, earlier: Option<Probe>) -> Answer {
        let answer = Answer::default();
        let sent = stream
            .and_then(|stream| self.questions()?.send((stream, earlier, answer.clone())).ok());
        if sent.is_none() {
            answer.get_or_init(|| None);
        }
        answer
    }

    fn questions(&mut self) -> Option<&mpsc::Sender<Question>> {
        if self.0.is_none() {
            let (sender, questions) = mpsc::channel::<Question>();
            let answer_all = move || {
                for (stream, earlier, answer) in questions {
                    answer.get_or_init(|| {
                        DriverAccess::begin().and_then(|_access| stream.load(earlier))
                    });
                }
            };
            self.0 = threads::spawn("cuda-event-ask", answer_all).ok().map(|_| sender);
        }
        self.0.as_ref()
    }
}
