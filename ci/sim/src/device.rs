//! Runs queued work up to the present.

use crate::state::Sim;
use crate::work::{Work, now};
use crate::{Handle, dump};

impl Sim {
    /// Work ends in order of time, whatever its stream, since kernels can share memory.
    pub fn advance(&mut self) {
        let now = now();
        self.call_began = now;
        loop {
            let streams = self.streams.values_mut();
            let ended =
                streams.filter_map(|stream| Some((stream.queue.front()?.end_by(now)?, stream)));
            let Some((end, stream)) = ended.min_by_key(|(end, _)| *end) else { break };
            let (done, context) = (stream.queue.pop_front().unwrap(), stream.context);
            stream.places_taken -= done.work.places();
            if matches!(done.work, Work::Trap { .. }) {
                dump::write(Some("fault"));
                self.fault(context);
            } else {
                done.finish(end);
            }
        }
        self.streams.retain(|_, stream| !stream.destroyed || !stream.queue.is_empty());
    }

    pub fn fault(&mut self, id: Handle) {
        self.contexts
            .values_mut()
            .filter(|context| context.id == id)
            .for_each(|context| context.faulted = true);
        self.streams.values_mut().filter(|stream| stream.context == id).for_each(|stream| {
            stream.queue.clear();
            stream.places_taken = 0;
        });
    }
}
