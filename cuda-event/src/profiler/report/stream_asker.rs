//! Asks streams whether they have work, on a thread of its own.
//!
//! The question blocks while a launch is blocked in that stream, which is just what happens behind
//! a hung kernel. The watchdog must not block, so it takes an answer that has not come for "busy".

use crate::os::threads::{self, DriverAccess};
use crate::profiler::model::SharedTimeline;
use std::sync::{Arc, OnceLock, mpsc};

/// Whether the stream was idle, or `None` if it could not be asked.
pub(super) type Answer = Arc<OnceLock<Option<bool>>>;

/// Its thread starts at the first question, and ends after the last.
#[derive(Default)]
pub(super) struct StreamAsker(Option<mpsc::Sender<(Arc<SharedTimeline>, Answer)>>);

impl StreamAsker {
    pub fn ask(&mut self, stream: Option<Arc<SharedTimeline>>) -> Answer {
        let answer = Answer::default();
        let sent = stream.and_then(|stream| self.questions()?.send((stream, answer.clone())).ok());
        if sent.is_none() {
            answer.get_or_init(|| None);
        }
        answer
    }

    fn questions(&mut self) -> Option<&mpsc::Sender<(Arc<SharedTimeline>, Answer)>> {
        if self.0.is_none() {
            let (sender, questions) = mpsc::channel::<(Arc<SharedTimeline>, Answer)>();
            let answer_all = move || {
                for (stream, answer) in questions {
                    answer
                        .get_or_init(|| DriverAccess::begin().and_then(|_access| stream.is_idle()));
                }
            };
            self.0 = threads::spawn("cuda-event-ask", answer_all).ok().map(|_| sender);
        }
        self.0.as_ref()
    }
}
