//! Takes samples, and adds them up.

use super::gap::{End, Gap, Place, Whose};
use super::notes::{self, DEVICES, Device, Drain, Launch, NEW_DRAINS, SHORT_CALL, Thread};
use super::recording::{Entry, Recording, Tally, Use, Wait, Weight};
use super::running::{self, Running};
use super::stack_tree::StackTree;
use crate::python::{Stack, ThreadReader};
use crate::queues::kernels::Kernel;
use crate::queues::{Origin, Work, streams};
use crate::state::Kind;
use crate::sync::lock;
use crate::watchdog::{name_of, plain_name};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A sample reads at most this many threads, since each is read later than the one before it.
const MAX_THREADS: usize = 8;
/// A launch takes at least this long to reach an idle device, which is as long as a small kernel runs.
const START_DELAY: Duration = Duration::from_micros(3);

#[derive(Default)]
pub struct Findings {
    tally: Tally,
    gaps: FxHashMap<i32, Gap>,
    reader: ThreadReader,
    /// Kernels' short names, by the addresses of their whole ones.
    names: FxHashMap<usize, (Kind, Arc<str>)>,
}

/// What a device is busy with, or is held by.
struct Activity {
    used: Use,
    name: Arc<str>,
    stack: Stack,
    is_nearby: bool,
}

impl Findings {
    /// Takes a sample that stands for this much time. Call it in the relaxed capture mode.
    pub fn sample(&mut self, seconds: f64) {
        let (devices, threads) = (lock(&DEVICES).clone(), notes::threads());
        for device in devices {
            self.sample_device(device, &threads, seconds);
        }
        self.count_drains();
    }

    fn sample_device(&mut self, device: &Device, threads: &[Thread], seconds: f64) {
        self.end_gap(device);
        let time = Instant::now();
        let Some(fronts) = running::fronts() else { return };
        let mut running = running::on_device(&fronts, device.number);
        let is_new = lock(&device.notes).last_launch + START_DELAY > time;
        let starting =
            running::only_launch(&running).filter(|_| is_new).map(|it| it.origin.clone());
        if starting.is_some() {
            running.clear();
        }
        let mut activities = Vec::from_iter(running.iter().map(|it| self.describe(it)));
        if activities.is_empty() {
            activities.extend(self.copy_in_a_call(device, threads));
        }
        // Communication that other work overlaps costs no time, and nor does a stream that is held.
        let mut uses = [Use::Work, Use::Communication, Use::Held].into_iter();
        let Some(used) = uses.find(|used| activities.iter().any(|it| it.used == *used)) else {
            return self.sample_gap(device, threads, starting, Weight { seconds, samples: 1 });
        };
        activities.retain(|it| it.used == used);
        // Streams that run side by side share the time, and one of them counts the sample.
        let (seconds, chosen) =
            (seconds / activities.len() as f64, fastrand::usize(..activities.len()));
        for (index, Activity { name, stack, is_nearby, .. }) in activities.into_iter().enumerate() {
            let (stack, name) = (self.tally.keep_stack(&stack), self.tally.keep_name(name));
            let entry =
                Entry { device: device.number, used, stack, operation: Some(name), is_nearby };
            *self.tally.totals.entries.entry(entry).or_default() +=
                Weight { seconds, samples: (index == chosen).into() };
        }
    }

    fn describe(&mut self, &Running { stream, index, is_holding }: &Running<'_>) -> Activity {
        let operation = &stream.contents.operations[index];
        let (kind, name) = self.name(&operation.work);
        let used = match kind {
            _ if is_holding => Use::Held,
            Kind::Communication => Use::Communication,
            _ => Use::Work,
        };
        let own = &operation.origin.stack;
        let stack = if own.is_empty() { stream.stack_before(index) } else { own };
        Activity { used, name, stack: stack.clone(), is_nearby: stack.is_empty() != own.is_empty() }
    }

    fn name(&mut self, work: &Work) -> (Kind, Arc<str>) {
        let name = || {
            let (kind, name) = name_of(work);
            (kind, name.into())
        };
        match work {
            Work::Kernel(Kernel { name: Some(whole), .. }) => {
                self.names.entry(whole.as_ptr().addr()).or_insert_with(name).clone()
            }
            _ => name(),
        }
    }

    /// A copy to or from ordinary host memory runs while its call blocks, and is in no queue then.
    fn copy_in_a_call(&mut self, device: &Device, threads: &[Thread]) -> Option<Activity> {
        let mut copies = threads.iter().filter_map(|thread| thread.copy.as_ref());
        let copy = copies.find(|copy| {
            let queue = streams::find(copy.stream).filter(|_| copy.began.elapsed() >= SHORT_CALL);
            queue.is_some_and(|queue| queue.context.device == device.number && queue.len() == 0)
        })?;
        let stack = copy.stack.clone();
        Some(Activity { used: Use::Work, name: self.name(&Work::Copy).1, stack, is_nearby: false })
    }

    /// `starting` is the origin of a launch that has yet to reach the device.
    fn sample_gap(
        &mut self,
        device: &Device,
        threads: &[Thread],
        starting: Option<Origin>,
        weight: Weight,
    ) {
        let time = Instant::now();
        let launchers = threads.iter().filter(|it| it.last_launch.is_some()).take(MAX_THREADS);
        let mut chosen = Vec::from_iter(launchers.map(|it| (it.id, it.is_waiting)));
        // Some libraries make all their launches from threads of their own.
        chosen.extend(chosen.is_empty().then(|| (std::process::id(), false)));
        let read = |(id, is_waiting)| {
            let stack = self.reader.stack_of(id as i32);
            // If the thread has launched meanwhile, it may have gone on to a line that is overlapped.
            let notes = lock(&device.notes);
            match starting.as_ref().or(notes.first_launch.as_ref().map(|launch| &launch.origin)) {
                Some(origin) if origin.thread == id => (id, origin.stack.clone(), false),
                _ => (id, stack, is_waiting),
            }
        };
        let stacks = Vec::from_iter(chosen.into_iter().map(read).filter(|it| !it.1.is_empty()));
        let places = Vec::from_iter(stacks.into_iter().map(|(id, stack, is_waiting)| {
            (id, Place { stack: self.tally.keep_stack(&stack), is_waiting })
        }));
        self.gaps.entry(device.number).or_default().add(time, weight, &places);
    }

    /// Charges the device's gap, if there has been a launch since the last sample.
    fn end_gap(&mut self, device: &Device) {
        // Charging takes a moment, and a launch in that moment must not end the next gap.
        while let Some(launch) = take_first_launch(device) {
            let Some(gap) = self.gaps.remove(&device.number) else { return };
            let Launch { work, origin, time, last_launch, last_drain } = launch;
            let has_frames = !origin.stack.is_empty();
            let name = self.name(&work).1;
            let end = End {
                time,
                whose: if has_frames {
                    Whose::Thread(origin.thread)
                } else {
                    Whose::LatestLauncher
                },
                launch: Some((self.tally.keep_name(name), self.tally.keep_stack(&origin.stack))),
                last_launch,
                last_drain: last_drain.map(|drain| self.with_wait(drain)),
            };
            gap.charge(device.number, end, &mut self.tally.totals);
        }
    }

    fn with_wait(&mut self, drain: Drain) -> (Drain, Wait) {
        let stack = self.tally.keep_stack(&drain.stack);
        let wait = Wait { call: plain_name(drain.call).into(), stack };
        (drain, wait)
    }

    fn count_drains(&mut self) {
        let new = std::mem::take(&mut *lock(&NEW_DRAINS));
        for drain in new {
            let (_, wait) = self.with_wait(drain);
            self.tally.totals.waits.entry(wait).or_default().count += 1;
        }
    }

    /// Returns all that has been found. It includes the gap that no launch has ended yet, but if the
    /// program is exiting, only the part in which it was still running Python code.
    pub fn recording(&mut self, rank: Option<u64>, is_exiting: bool) -> Recording<&StackTree> {
        let devices = lock(&DEVICES).clone();
        devices.iter().for_each(|device| self.end_gap(device));
        let mut totals = self.tally.totals.clone();
        // The program may have finished with its other devices.
        if let Some(device) = devices.iter().max_by_key(|it| lock(&it.notes).last_launch) {
            let notes = lock(&device.notes);
            let (last_launch, last_drain) = (notes.last_launch, notes.last_drain.clone());
            drop(notes);
            let end = End {
                time: Instant::now(),
                whose: Whose::LatestLauncher,
                launch: (!is_exiting).then(|| ("the profile's end".into(), None)),
                last_launch,
                last_drain: last_drain.map(|drain| self.with_wait(drain)),
            };
            self.gaps
                .get(&device.number)
                .inspect(|gap| gap.charge(device.number, end, &mut totals));
        }
        Recording {
            process: std::process::id(),
            rank,
            stacks: &self.tally.stacks,
            entries: totals.entries.into_iter().collect(),
            waits: totals.waits.into_iter().collect(),
        }
    }
}

fn take_first_launch(device: &Device) -> Option<Launch> {
    lock(&device.notes).first_launch.take()
}
