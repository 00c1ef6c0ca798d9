//! Makes one thread's notes. Its methods are called only while a profile is being taken.

use super::notes::{self, CopyCall, Device, Drain, Launch, NEW_DRAINS, SHORT_CALL, Thread};
use super::running;
use crate::driver::Relaxed;
use crate::python::OwnStack;
use crate::queues::{Origin, Recorder, StreamId, Work};
use crate::sync::lock;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// Waits past this many go uncounted, if the sampler is held up.
const MAX_NEW_DRAINS: usize = 1 << 14;

#[derive(Default)]
pub struct Observer {
    thread: Option<Arc<Mutex<Thread>>>,
    last_device: Option<&'static Device>,
    /// When the call under way began, and the devices that had launches then.
    wait: Option<(Instant, Vec<i32>)>,
}

impl Observer {
    fn thread(&mut self) -> &Mutex<Thread> {
        self.thread.get_or_insert_with(notes::add_this_thread)
    }

    /// Does what `recorder.add` does, and notes the launch.
    #[cold]
    pub fn add_launch(
        &mut self,
        recorder: &mut Recorder,
        work: Work,
        origin: Origin,
    ) -> Option<u64> {
        // In this order, the sampler cannot find the device idle once the note has been made.
        let number = recorder.add(work.clone(), origin.clone());
        self.note_launch(recorder.queue()?.context.device, work, origin);
        number
    }

    fn note_launch(&mut self, number: i32, work: Work, origin: Origin) {
        let time = Instant::now();
        if !origin.stack.is_empty() {
            lock(self.thread()).last_launch = Some(time);
        }
        let known = self.last_device.filter(|it| it.number == number);
        let device = self.last_device.insert(known.unwrap_or_else(|| notes::device(number)));
        let mut notes = lock(&device.notes);
        let last_launch = std::mem::replace(&mut notes.last_launch, time);
        if notes.first_launch.is_none() {
            let last_drain = notes.last_drain.clone();
            notes.first_launch = Some(Launch { work, origin, time, last_launch, last_drain });
        }
    }

    /// Call this before a call that may wait for the device.
    pub fn begin_wait(&mut self) {
        lock(self.thread()).is_waiting = true;
        self.wait = Some((Instant::now(), devices_with_launches()));
    }

    /// Call this when that call is a copy, and goes to the driver.
    pub fn begin_copy(&mut self, stream: Option<StreamId>, stack: &mut OwnStack) {
        let (stack, began) = (stack.read(), Instant::now());
        lock(self.thread()).copy = stream.map(|stream| CopyCall { stream, stack, began });
    }

    pub fn end_wait(&mut self, call: &'static str, stack: &mut OwnStack) {
        let mut thread = lock(self.thread());
        (thread.is_waiting, thread.copy) = (false, None);
        drop(thread);
        let Some((began, mut drained)) = self.wait.take() else { return };
        let ended = Instant::now();
        if drained.is_empty() || ended - began < SHORT_CALL {
            return;
        }
        let still_busy = devices_with_launches();
        drained.retain(|device| !still_busy.contains(device));
        let drain = Drain { call, stack: stack.read(), ended, lasted: ended - began };
        for device in &drained {
            lock(&notes::device(*device).notes).last_drain = Some(drain.clone());
        }
        let mut new = lock(&NEW_DRAINS);
        if !drained.is_empty() && new.len() < MAX_NEW_DRAINS {
            new.push(drain);
        }
    }
}

fn devices_with_launches() -> Vec<i32> {
    Relaxed::new().map(|_relaxed| running::devices_with_launches()).unwrap_or_default()
}
