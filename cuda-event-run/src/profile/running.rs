//! Reads from the queues what each device is doing now.

use crate::queues::{MAX_SHARING, Operation, Queue, Snapshot, Work, follower};

/// Enough of a queue to see past some records and waits, and past kernels that share an event.
const FRONT_LENGTH: usize = 2 * MAX_SHARING as usize;

/// An operation at the front of its stream.
pub struct Running<'a> {
    pub stream: &'a Snapshot,
    pub index: usize,
    /// Whether it only keeps the work behind it from starting.
    pub is_holding: bool,
}

/// Returns the fronts of the streams that have unfinished work, or `None` if the driver cannot be
/// asked now. Call it in the relaxed capture mode.
pub fn fronts() -> Option<Vec<Snapshot>> {
    follower::advance_all().then_some(())?;
    let queues = follower::busy_queues(|_| true).into_iter();
    let fronts = queues.map(|queue| Snapshot { contents: queue.front(FRONT_LENGTH), queue });
    Some(fronts.filter(Snapshot::is_known_to_be_busy).collect())
}

pub fn on_device(fronts: &[Snapshot], device: i32) -> Vec<Running<'_>> {
    let streams = || fronts.iter().filter(|it| it.queue.context.device == device);
    let free = streams().filter(|it| !streams().any(|other| it.waits_for(other)));
    free.flat_map(in_stream).collect()
}

/// Returns the operation, if a launch is running and nothing else is, with no launch behind it.
pub fn only_launch<'a>(running: &[Running<'a>]) -> Option<&'a Operation> {
    let [Running { stream, index, .. }] = running else { return None };
    let mut operations = stream.contents.operations.range(index..);
    let first = operations.next().filter(|it| it.work.is_launch());
    first.filter(|_| !operations.any(|it| it.work.is_launch()))
}

/// There are several only if they share a progress event.
fn in_stream(stream: &Snapshot) -> Vec<Running<'_>> {
    let operations = &stream.contents.operations;
    let mut found = Vec::new();
    for (index, Operation { work, event, .. }) in operations.iter().enumerate() {
        let is_holding = match work {
            Work::Record => continue,
            Work::Wait(Some(record)) if !record.is_pending() => continue,
            Work::Wait(_) | Work::HostFunction => true,
            _ => work.waits_for_value(),
        };
        // With nothing behind it, the device is still waiting for the host.
        if !is_holding || operations.range(index..).any(|it| it.work.is_launch()) {
            found.push(Running { stream, index, is_holding });
        }
        if event.is_some() {
            return found;
        }
    }
    // What has no event after it may have finished long ago.
    Vec::new()
}

/// Returns the devices that have unfinished launches. Call it in the relaxed capture mode.
pub fn devices_with_launches() -> Vec<i32> {
    follower::advance_all();
    let is_pending = |it: &Operation| it.work.is_launch() && it.event.is_some();
    let has_launch = |queue: &Queue| queue.read(|_, all| all.iter().any(is_pending));
    let queues = follower::busy_queues(|_| true).into_iter().filter(|queue| has_launch(queue));
    let mut devices = Vec::from_iter(queues.map(|queue| queue.context.device));
    devices.sort_unstable();
    devices.dedup();
    devices
}
