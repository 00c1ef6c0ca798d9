//! One of the driver's regular contexts, and the progress events that we have made in it.

use crate::driver::{self, Handle, calls};
use crate::sync::{Pausable, lock};
use cuda_event::sys::{CUevent_flags, CUresult};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

const EVENTS_AT_ONCE: usize = 32;

static LIVE: Mutex<Vec<&'static Context>> = Mutex::new(Vec::new());

/// It is never freed. Its events are never destroyed either, since that can block behind another
/// thread's work: they end with the driver's context.
#[derive(Default)]
pub struct Context {
    pub handle: Handle,
    pub device: c_int,
    /// Records are paused wherever one could block, enter a capture, or meet a dead stream.
    pub records: Pausable,
    /// Making an event blocks behind another thread's copy or full stream, where a launch does not.
    pub new_events: Pausable,
    /// Questions are paused during any call that may end the context.
    pub questions: Pausable,
    /// Whether a fault in it has been reported.
    pub has_faulted: AtomicBool,
    /// The kernel of `find-races`, once that has tried to load it.
    pub delay_kernel: OnceLock<Option<Handle>>,
    has_ended: AtomicBool,
    operations: AtomicU64,
    idle_events: Mutex<Vec<Handle>>,
}

impl Context {
    /// # Safety
    ///
    /// The handle must be of a context that the call under way is using.
    pub unsafe fn of(handle: Handle) -> Option<&'static Self> {
        if let Some(known) = Self::find(handle) {
            return Some(known);
        }
        // SAFETY: the caller vouches for the handle.
        let device = unsafe { driver::in_context(handle, driver::current_device) }.ok()?;
        let mut live = lock(&LIVE);
        if !live.iter().any(|context| context.handle == handle) {
            live.push(Box::leak(Box::new(Self { handle, device, ..Self::default() })));
        }
        live.iter().copied().find(|context| context.handle == handle)
    }

    pub fn find(handle: Handle) -> Option<&'static Self> {
        lock(&LIVE).iter().copied().find(|context| context.handle == handle)
    }

    pub fn all() -> Vec<&'static Self> {
        lock(&LIVE).clone()
    }

    /// Counts an operation, and returns its place among the context's, from one.
    #[inline]
    pub fn count_operation(&self) -> u64 {
        self.operations.fetch_add(1, Relaxed) + 1
    }

    pub fn operations(&self) -> u64 {
        self.operations.load(Relaxed)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    pub fn end(&self) {
        self.records.stop_for_good();
        self.questions.stop_for_good();
        self.has_ended.store(true, SeqCst);
        lock(&LIVE).retain(|context| !std::ptr::eq(*context, self));
        *lock(&self.idle_events) = Vec::new();
    }

    /// Whether the program has chosen how this context waits. In doubt, this says yes.
    pub fn has_wait_flag(&self) -> bool {
        // SAFETY: the context cannot end while a question is running.
        let ask = || unsafe { driver::in_context(self.handle, driver::has_wait_flag) };
        self.questions.run(ask) != Some(Ok(false))
    }

    /// Records a progress event in `stream`.
    ///
    /// # Safety
    ///
    /// The caller must be inside `records.run`, and the stream must be alive and not capturing.
    pub unsafe fn record(&self, stream: Handle) -> Option<Handle> {
        // SAFETY: the caller vouches for the stream, and the context cannot end during a record.
        unsafe {
            let idle = lock(&self.idle_events).pop();
            let event = idle.or_else(|| self.new_events.run(|| self.make_events())?)?;
            let recorded = calls::cuEventRecord(event.pointer(), stream.pointer());
            recorded.inspect_err(|_| self.reuse([event])).ok().map(|()| event)
        }
    }

    /// Returns one new event, and keeps some more for when none can be made.
    unsafe fn make_events(&self) -> Option<Handle> {
        let make = || (0..EVENTS_AT_ONCE).map(|_| create_event()).collect();
        // SAFETY: the caller is recording, so the context cannot end.
        let mut events: Vec<Handle> = unsafe { driver::in_context(self.handle, make) }.ok()?;
        let event = events.pop();
        self.reuse(events);
        event
    }

    /// Asks about one of our events. During a pause, the answer is no.
    pub fn has_finished(&self, event: Handle) -> Result<bool, CUresult> {
        // SAFETY: our events last as long as the context, which cannot end during a question.
        match self.questions.run(|| unsafe { calls::cuEventQuery(event.pointer()) }) {
            None if self.has_ended() => Err(CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED),
            None | Some(Err(CUresult::CUDA_ERROR_NOT_READY)) => Ok(false),
            Some(answer) => answer.map(|()| true),
        }
    }

    pub fn reuse(&self, events: impl IntoIterator<Item = Handle>) {
        lock(&self.idle_events).extend(events);
    }
}

fn create_event() -> Result<Handle, CUresult> {
    let mut event = null_mut();
    // A timed event would add 2 µs to the stream, and take a place in its launch queue.
    let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
    // SAFETY: the pointer is to a local.
    unsafe { calls::cuEventCreate(&mut event, flags) }.map(|()| Handle::of(event))
}
