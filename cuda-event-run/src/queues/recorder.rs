//! Adds one thread's operations to the queues.
//!
//! A progress event costs a tenth of a bare launch. So kernels share one while the host is the
//! limit: they come faster than Python can make them, and the device keeps up. The last of such a
//! run gets its event when the thread next does something else.

use super::follower;
use super::queue::{Origin, Place, Queue, Work};
use super::stream_id::StreamId;
use super::streams;
use cuda_event::sys::CUstream;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub const MAX_SHARING: u32 = 8;
/// Python takes longer than this from the end of one launch to the start of the next.
const SHORT_GAP: Duration = Duration::from_micros(1);
/// One call from Python can launch a few kernels with no gap, so sharing needs this many in a row.
const SHORT_GAPS: u32 = 4;

#[derive(Default)]
pub struct Recorder {
    /// The queue that this thread used last, so that most calls take no global lock.
    queue: Option<Arc<Queue>>,
    /// The number of its latest operation in that queue, if that has no event yet.
    unmarked: Option<u64>,
    /// How many operations in a row have none.
    sharing: u32,
    /// When the last launch returned, if the gap after it is to be measured.
    returned: Option<Instant>,
    short_gaps: u32,
    /// The `order` of the call under way.
    order: u64,
    per_thread_streams: Vec<StreamId>,
}

impl Recorder {
    /// Makes the stream's queue the one that [`queue`](Self::queue) gives.
    #[inline]
    pub fn select(&mut self, id: Option<StreamId>, stream: CUstream) {
        if !self.queue.as_ref().is_some_and(|queue| Some(queue.id) == id && !queue.is_closed()) {
            self.change_queue(id, stream);
        }
    }

    fn change_queue(&mut self, id: Option<StreamId>, stream: CUstream) {
        self.end_run();
        self.queue = id.and_then(|id| streams::queue_of(id, stream));
        if let Some(id @ StreamId::PerThread { .. }) = id {
            if !self.per_thread_streams.contains(&id) {
                self.per_thread_streams.push(id);
            }
        }
    }

    #[inline]
    pub fn queue(&self) -> Option<&Arc<Queue>> {
        self.queue.as_ref()
    }

    /// Call this before the driver launches a kernel.
    #[inline]
    pub fn measure_gap(&mut self) {
        if let Some(returned) = self.returned.take() {
            let is_short = returned.elapsed() < SHORT_GAP;
            self.short_gaps = if is_short { self.short_gaps.saturating_add(1) } else { 0 };
        }
    }

    /// Call this just before the driver is given work for the selected queue.
    #[inline]
    pub fn begin(&mut self) {
        self.order = self.queue.as_ref().map_or(0, |queue| queue.context.count_operation());
    }

    /// Adds work that the driver has just taken to the selected queue, and returns its number.
    #[inline]
    pub fn add(&mut self, work: Work, origin: Origin) -> Option<u64> {
        let queue = self.queue.as_ref()?;
        let may_share = matches!(work, Work::Kernel(_)) && queue.keeps_up.load(Relaxed);
        let number = push(queue, work, origin, self.order)?;
        if may_share && self.short_gaps >= SHORT_GAPS && self.sharing + 1 < MAX_SHARING {
            (self.unmarked, self.sharing) = (Some(number), self.sharing + 1);
        } else {
            (self.unmarked, self.sharing) = ((!mark(queue, number)).then_some(number), 0);
            self.returned = may_share.then(Instant::now);
            self.short_gaps *= u32::from(may_share);
        }
        Some(number)
    }

    /// Gives the thread's latest operation an event, if it has none.
    #[inline]
    pub fn end_run(&mut self) {
        (self.returned, self.sharing, self.short_gaps) = (None, 0, 0);
        if let Some((queue, number)) = self.queue.as_ref().zip(self.unmarked.take()) {
            if queue.last() == Some(number) && can_be_marked_now(queue) {
                mark(queue, number);
            }
        }
    }
}

impl Drop for Recorder {
    /// Another thread may get this one's id, and with it the ids of its streams.
    fn drop(&mut self) {
        if crate::sync::IS_ACTIVE.load(Relaxed) {
            self.per_thread_streams.drain(..).for_each(streams::close);
        }
    }
}

#[inline]
fn push(queue: &Arc<Queue>, work: Work, origin: Origin, order: u64) -> Option<u64> {
    let (number, is_only) = queue.push(work, origin, order)?;
    if is_only {
        follower::list(queue, number);
    }
    Some(number)
}

fn mark(queue: &Queue, number: u64) -> bool {
    let is_marked = queue.mark(number);
    follower::wake();
    is_marked
}

/// Whether an event that this thread records now is in that stream, and follows no other's work.
fn can_be_marked_now(queue: &Queue) -> bool {
    streams::id_of(queue.stream.pointer()) == Some(queue.id)
        && (!queue.is_blocking || follower::busy_queues(|it| it.takes_turns_with(queue)).is_empty())
}

/// Records a progress event after all that is in the stream now, whether we saw it or not.
pub fn cover(queue: &Arc<Queue>) -> Option<Place> {
    can_be_marked_now(queue).then_some(())?;
    let number = push(queue, Work::Record, Origin::default(), queue.context.count_operation())?;
    mark(queue, number).then(|| Place { queue: queue.clone(), number })
}
