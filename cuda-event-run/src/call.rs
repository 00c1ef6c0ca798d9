//! One wrapped call: what a wrapper can do before the driver's own call, and after it.
//!
//! The handles that these methods take are the program's arguments. They are as valid for our
//! calls as for the program's, which is the condition of each `unsafe` method here.

use crate::driver::{self, is_finished};
use crate::notes::threads::ThreadNote;
use crate::notes::{events, launches};
use crate::target::{StreamId, Target};
use crate::waits::hand_over::hand_over;
use crate::waits::{ThreadWaiter, forget_context, with_context_event};
use crate::{process, watchdog};
use cuda_event::sys::{
    self, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUcontext, CUdevice, CUevent, CUresult, CUstream,
};
use std::cell::RefCell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::Arc;

thread_local! {
    /// It is borrowed throughout a wrapped call, so our own calls and nested ones pass through.
    static THIS_THREAD: RefCell<Call> = RefCell::new(Call::new());
}

pub struct Call {
    name: &'static str,
    /// What the null stream means to this entry point.
    default_stream: CUstream,
    /// The stream that the call adds work to.
    stream: Option<(CUstream, StreamId)>,
    note: Arc<ThreadNote>,
    waiter: ThreadWaiter,
    launches: u64,
}

/// Makes the driver's call exactly once, whatever becomes of `before` and `after`.
#[inline]
pub fn wrap(
    name: &'static str,
    before: impl FnOnce(&mut Call),
    driver_call: impl Fn() -> CUresult,
    after: impl FnOnce(&mut Call, CUresult),
) -> CUresult {
    if !process::is_active() {
        return driver_call();
    }
    let wrapped = THIS_THREAD.try_with(|call| {
        let call = &mut *call.try_borrow_mut().ok()?;
        call.begin(name);
        shielded(|| before(call));
        let result = driver_call();
        shielded(|| after(call, result));
        call.end();
        Some(result)
    });
    wrapped.ok().flatten().unwrap_or_else(driver_call)
}

/// Keeps a panic of ours from the program.
#[inline]
pub fn shielded(ours: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(ours));
}

impl Call {
    fn new() -> Self {
        let note = ThreadNote::for_this_thread();
        let waiter = ThreadWaiter::new();
        Self { name: "", default_stream: CU_STREAM_LEGACY, stream: None, note, waiter, launches: 0 }
    }

    #[inline]
    fn begin(&mut self, name: &'static str) {
        let is_per_thread = name.ends_with("_ptsz") || name.ends_with("_ptds");
        self.name = name;
        self.default_stream = if is_per_thread { CU_STREAM_PER_THREAD } else { CU_STREAM_LEGACY };
        self.stream = None;
    }

    #[inline]
    fn end(&mut self) {
        self.waiter.end();
        self.note.leave();
        watchdog::wait_if_aborting();
    }

    /// Lets the watchdog report this call if it blocks.
    pub fn may_block_on(&mut self, target: Target) {
        self.note.enter(self.name, target);
    }

    fn may_block_on_stream(&mut self, stream: CUstream) -> (CUstream, StreamId) {
        let stream = if stream.is_null() { self.default_stream } else { stream };
        let id = StreamId::of(stream);
        self.may_block_on(Target::Stream(id));
        *self.stream.insert((stream, id))
    }

    /// Prepares for a call that adds work to a stream, or destroys it.
    pub unsafe fn changes_stream(&mut self, stream: CUstream) {
        let (stream, id) = self.may_block_on_stream(stream);
        let is_current = |context| context == driver::current_context().addr();
        hand_over(|target| match target {
            Target::Stream(waited) if waited == id => true,
            Target::Stream(StreamId::Legacy { context }) => {
                // SAFETY: the stream is the program's argument.
                is_current(context) && unsafe { driver::joins_legacy_stream(stream) }
            }
            Target::Context(context) => is_current(context),
            Target::Stream(_) | Target::Event(_) => false,
        });
    }

    /// A capture in any stream can forbid a wait that begins during it, and be invalidated by it.
    pub fn begins_capture(&mut self, stream: CUstream) {
        self.may_block_on_stream(stream);
        hand_over(|_| true);
    }

    /// Prepares for a call that records or destroys an event.
    pub fn changes_event(&mut self, event: CUevent) {
        hand_over(|target| target == Target::Event(event.addr()));
    }

    pub unsafe fn ends_context(&mut self, context: CUcontext) {
        self.may_block_on(Target::Context(context.addr()));
        // We do not know which context each stream and event belongs to.
        hand_over(|_| true);
        launches::forget_names();
        // SAFETY: the context is the one that the program is ending.
        unsafe { forget_context(context) };
    }

    pub fn may_end_primary_context(&mut self, device: CUdevice) {
        let (mut flags, mut is_running, mut context) = (0, 0, null_mut());
        // SAFETY: the pointers are to locals. The context is running, so the program's own claim
        // keeps it alive after our release.
        unsafe {
            sys::cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_running);
            if is_running != 0
                && driver::check(sys::cuDevicePrimaryCtxRetain(&mut context, device)).is_ok()
            {
                self.ends_context(context);
                sys::cuDevicePrimaryCtxRelease(device);
            }
        }
    }

    /// It polls the stream itself. A marker would be one more call that can block: recording it
    /// waits while another thread frees memory, although the driver's own wait does not.
    pub unsafe fn waits_for_stream(&mut self, stream: CUstream) {
        let (stream, id) = self.may_block_on_stream(stream);
        // SAFETY: the stream is the program's argument, and is handed over before it is destroyed.
        unsafe {
            if self.waiter.begin() && !driver::is_capturing(stream) {
                self.waiter.poll(Target::Stream(id), || is_finished(sys::cuStreamQuery(stream)));
            }
        }
    }

    /// Prepares for a copy. One that `blocks` returns only after the stream's earlier work.
    pub unsafe fn copies(&mut self, stream: CUstream, blocks: bool) {
        // SAFETY: the stream is the program's argument.
        unsafe {
            self.changes_stream(stream);
            if blocks {
                self.waits_for_stream(stream);
            }
        }
    }

    pub unsafe fn waits_for_event(&mut self, event: CUevent) {
        let target = Target::Event(event.addr());
        self.may_block_on(target);
        if self.waiter.begin() && !events::note_of(event.addr()).has_wait_flag {
            // SAFETY: the event is the program's argument, and is handed over before it is destroyed.
            self.waiter.poll(target, || is_finished(unsafe { sys::cuEventQuery(event) }));
        }
    }

    /// Null means the current context.
    pub fn waits_for_context(&mut self, context: CUcontext) {
        let current = Target::current_context();
        let target = if context.is_null() { current } else { Target::Context(context.addr()) };
        self.may_block_on(target);
        if self.waiter.begin() && target == current {
            let _ = with_context_event(|event| {
                // SAFETY: the event is ours, and the wait is handed over before its context ends.
                self.waiter.poll(target, || is_finished(unsafe { sys::cuEventQuery(event) }));
            });
        }
    }

    /// Returns the stream that the call has added work to, unless a capture took that work.
    fn running_stream(&self) -> Option<StreamId> {
        // SAFETY: the stream is the program's argument, and the driver has just accepted it.
        let runs = |stream| stream == CU_STREAM_LEGACY || !unsafe { driver::is_capturing(stream) };
        self.stream.filter(|(stream, _)| runs(*stream)).map(|(_, id)| id)
    }

    pub unsafe fn launched_kernel(&mut self, kernel: *mut c_void) {
        let Some(stream) = self.running_stream() else { return };
        self.launches += 1;
        self.waiter.note_launch(kernel.addr());
        launches::note_kernel(stream, kernel.addr(), |is_library_kernel| {
            // SAFETY: the driver has just launched it.
            unsafe { driver::kernel_name(kernel, is_library_kernel) }.map(Into::into)
        });
    }

    pub fn launched_graph(&mut self, graph: *mut c_void) {
        let Some(stream) = self.running_stream() else { return };
        self.launches += 1;
        self.waiter.note_launch(graph.addr());
        launches::note_graph(stream, graph.addr());
    }

    pub fn recorded(&mut self, event: CUevent) {
        events::note_recorded(event.addr(), self.running_stream());
    }

    pub fn asked_about(&mut self, event: CUevent, answer: CUresult) {
        let poller = events::Poller { thread: self.note.id, launches: self.launches };
        events::note_answer(event.addr(), poller, answer == CUresult::CUDA_ERROR_NOT_READY);
    }
}
