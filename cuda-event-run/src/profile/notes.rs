//! What the program's threads tell the sampler about their launches, copies and waits.

use crate::python::Stack;
use crate::queues::{Origin, StreamId, Work};
use crate::sync::{self, lock};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// A call that returns sooner has neither waited for the device nor kept it copying.
pub const SHORT_CALL: Duration = Duration::from_micros(20);

pub static IS_SAMPLING: AtomicBool = AtomicBool::new(false);
/// The devices that have had a launch.
pub static DEVICES: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());
/// The waits that the sampler has yet to count.
pub static NEW_DRAINS: Mutex<Vec<Drain>> = Mutex::new(Vec::new());
static THREADS: Mutex<Vec<Weak<Mutex<Thread>>>> = Mutex::new(Vec::new());

#[inline]
pub fn is_sampling() -> bool {
    IS_SAMPLING.load(Relaxed)
}

pub struct Device {
    pub number: i32,
    pub notes: Mutex<DeviceNotes>,
}

pub struct DeviceNotes {
    pub last_launch: Instant,
    pub last_drain: Option<Drain>,
    /// The first launch since the sampler last took this.
    pub first_launch: Option<Launch>,
}

/// The launch of a kernel or a graph, with what the device's notes said before it.
pub struct Launch {
    pub work: Work,
    pub origin: Origin,
    pub time: Instant,
    pub last_launch: Instant,
    pub last_drain: Option<Drain>,
}

/// A wait that began while a device had launches, and ended when it had none.
#[derive(Clone)]
pub struct Drain {
    pub call: &'static str,
    pub stack: Stack,
    pub ended: Instant,
    pub lasted: Duration,
}

#[derive(Clone)]
pub struct Thread {
    pub id: u32,
    /// When it last launched with Python frames.
    pub last_launch: Option<Instant>,
    /// Whether it is in a call that may wait for a device.
    pub is_waiting: bool,
    pub copy: Option<CopyCall>,
}

/// A call for a copy, which the driver has not returned from.
#[derive(Clone)]
pub struct CopyCall {
    pub stream: StreamId,
    pub stack: Stack,
    pub began: Instant,
}

pub fn device(number: i32) -> &'static Device {
    let mut devices = lock(&DEVICES);
    devices.iter().copied().find(|it| it.number == number).unwrap_or_else(|| {
        let notes =
            DeviceNotes { last_launch: Instant::now(), last_drain: None, first_launch: None };
        let new = Box::leak(Box::new(Device { number, notes: Mutex::new(notes) }));
        devices.push(new);
        new
    })
}

pub fn add_this_thread() -> Arc<Mutex<Thread>> {
    let new = Thread { id: sync::this_thread(), last_launch: None, is_waiting: false, copy: None };
    let new = Arc::new(Mutex::new(new));
    lock(&THREADS).push(Arc::downgrade(&new));
    new
}

/// Returns the latest launcher first, and forgets the threads that have ended.
pub fn threads() -> Vec<Thread> {
    let mut threads = Vec::new();
    lock(&THREADS).retain(|it| it.upgrade().map(|it| threads.push(lock(&it).clone())).is_some());
    threads.sort_unstable_by_key(|it| std::cmp::Reverse(it.last_launch));
    threads
}
