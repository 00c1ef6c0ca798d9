//! One thread's wrapped calls.
//!
//! The handles and pointers in an `Effect` are the program's arguments. They are as valid for our
//! calls as for the program's, which is the condition of each `unsafe` function here.

use super::effect::{Effect, Request, allows_early_start, events_in};
use super::{delays, storage};
use crate::cancellation::Uncancellable;
use crate::driver::{self, Handle, Real};
use crate::profile::{self, Observer};
use crate::python::{OwnStack, Stack};
use crate::queues::endings::{self, ClaimsLock, MayEnd};
use crate::queues::kernels::{self, Kernel, KnownKernels};
use crate::queues::{
    Context, MIN_FULL_LENGTH, Origin, Place, Queue, Recorder, StreamId, Work, captures, events,
    follower, streams,
};
use crate::races::Delayer;
use crate::sync::{Counted, IS_ACTIVE, lock, shielded};
use crate::waits::overtaking::{self, Change};
use crate::waits::{Subject, ThreadWaiter};
use crate::watchdog::{self, Activity, Target, ThreadNote};
use cuda_event::sys::{CUcontext, CUevent, CUresult, CUstream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

struct Call {
    note: Arc<ThreadNote>,
    recorder: Recorder,
    kernels: KnownKernels,
    stack: OwnStack,
    waiter: ThreadWaiter,
    observer: Observer,
    delayer: Option<Box<Delayer>>,
    // The rest last for one call.
    real: &'static Real,
    stream: Option<StreamId>,
    /// The last operation that a wait for the stream covers.
    covered: Option<u64>,
    /// When the driver's call began, if the stream may be full.
    began: Option<Instant>,
    pauses: Vec<Counted<'static>>,
    may_end: Option<MayEnd>,
    claims: Option<ClaimsLock>,
}

/// Makes the driver's call at most once, whatever becomes of our own work around it. It is left
/// out only for a wait that has its answer already.
///
/// # Safety
///
/// `effect` must describe `driver_call`, whose arguments must be valid.
pub unsafe fn wrap(
    real: &'static Real,
    effect: Effect,
    driver_call: &dyn Fn() -> CUresult,
) -> CUresult {
    if !IS_ACTIVE.load(SeqCst) {
        return driver_call();
    }
    // SAFETY: the caller vouches for the effect.
    let make = |call: &mut Call| unsafe { call.make(real, effect, driver_call) };
    // SAFETY: nothing else is stored there.
    unsafe { storage::with(Call::new, make) }.unwrap_or_else(driver_call)
}

impl Call {
    fn new() -> Self {
        static NONE_YET: Real = Real::new("");
        Self {
            note: ThreadNote::for_this_thread(),
            recorder: Recorder::default(),
            kernels: KnownKernels::default(),
            stack: OwnStack::default(),
            waiter: ThreadWaiter::new(),
            observer: Observer::default(),
            delayer: Delayer::new(),
            real: &NONE_YET,
            stream: None,
            covered: None,
            began: None,
            pauses: Vec::new(),
            may_end: None,
            claims: None,
        }
    }

    #[inline]
    unsafe fn make(
        &mut self,
        real: &'static Real,
        effect: Effect,
        driver_call: &dyn Fn() -> CUresult,
    ) -> CUresult {
        // Deferring cancellation slows a launch by a percent, so a launch does that only to sleep.
        let is_launch =
            matches!(effect, Effect::Queues(_, Request::Kernel(_) | Request::KernelWith(..)));
        let _uncancellable = (!is_launch).then(Uncancellable::new);
        self.real = real;
        let is_observed = !is_launch && profile::is_sampling() && effect.may_drain();
        if is_observed {
            shielded(|| self.observer.begin_wait());
        }
        // SAFETY: the effect is the program's.
        let answer = shielded(|| unsafe { self.before(effect) }).flatten();
        if is_observed && effect.copies() {
            shielded(|| self.observer.begin_copy(self.stream, &mut self.stack));
        }
        let driver_call = || answer.unwrap_or_else(driver_call);
        let result = match &mut self.delayer {
            None => driver_call(),
            // SAFETY: as above, and `before` has selected the stream.
            Some(it) => unsafe { delays::make(it, &mut self.recorder, real, effect, &driver_call) },
        };
        // Other threads go on from here, and our own record can be made.
        self.pauses.clear();
        self.waiter.end();
        let result = if effect.waits() { watchdog::fail_if_dumped(result) } else { result };
        watchdog::check_for_fault(real, result);
        // SAFETY: as above.
        shielded(|| unsafe { self.after(effect, result) });
        if is_observed {
            shielded(|| self.observer.end_wait(real.name, &mut self.stack));
        }
        self.note.leave();
        watchdog::wait_if_aborting();
        result
    }

    /// Returns the call's answer, if the driver must not be asked for it.
    unsafe fn before(&mut self, effect: Effect) -> Option<CUresult> {
        if let Effect::Queues(stream, request) = effect {
            // SAFETY: the request is the program's.
            let answer = unsafe { self.before_work(stream, request) };
            self.recorder.begin();
            return answer;
        }
        self.note.enter(self.real, Target::Device, Activity::Other);
        self.recorder.end_run();
        match effect {
            Effect::WaitsForStream(stream) => return self.wait_for_stream(stream),
            Effect::WaitsForEvent(event) => return self.wait_for_event(Handle::of(event)),
            Effect::WaitsForContext(context) => return self.wait_for_context(context),
            Effect::DestroysStream(stream) => self.close_stream(stream),
            Effect::BeginsCapture(stream) => {
                self.select(stream, Activity::Other);
                let context = self.recorder.queue().map(|queue| queue.owner);
                self.stream.inspect(|stream| captures::begin(*stream, context));
                self.before_capture();
            }
            Effect::DestroysEvent(event) => {
                overtaking::prepare(Change::EventEnds(Handle::of(event)));
                events::forget(Handle::of(event));
            }
            Effect::RecordsUnseen(event) => lose_sight_of(event),
            Effect::DrainsContext | Effect::UnloadsCode => {
                overtaking::prepare(Change::Drain);
                self.pause_records(driver::current_context().and_then(Context::find));
            }
            Effect::Ends(ending) => {
                // SAFETY: the ending is the program's.
                let may_end = self.may_end.insert(unsafe { MayEnd::new(ending) });
                may_end.certain.inspect(|it| overtaking::prepare(Change::ContextEnds(*it)));
                may_end.pause();
            }
            Effect::ClaimsPrimary(device) => self.claims = Some(endings::lock_claims(device)),
            _ => {}
        }
        None
    }

    unsafe fn after(&mut self, effect: Effect, result: CUresult) {
        let has_succeeded = result == CUresult::CUDA_SUCCESS;
        let is_pending = result == CUresult::CUDA_ERROR_NOT_READY;
        // SAFETY: the handles are the program's, and after a success the driver has written through
        // the pointers.
        unsafe {
            match effect {
                // It has finished, or very nearly, and the device may be waiting for the next launch.
                Effect::Queues(_, Request::BlockingCopy) => {}
                Effect::Queues(stream, request) if has_succeeded => self.add_work(stream, request),
                Effect::WaitsForStream(_) if has_succeeded => {
                    let covered = self.recorder.queue().zip(self.covered);
                    covered.inspect(|(queue, last)| queue.finish_through(*last));
                }
                Effect::WaitsForContext(context) if has_succeeded => {
                    let is_finished =
                        |it: &Queue| or_current(context).is_some_and(|all| it.is_in(all));
                    follower::take_unfollowed(is_finished);
                }
                Effect::PollsStream(stream) if is_pending => self.note_poll_of_stream(stream),
                Effect::PollsEvent(event) if is_pending => {
                    self.note_poll_of_event(Handle::of(event))
                }
                Effect::PollsStream(stream) => {
                    streams::id_of(stream).inspect(|id| self.note.end_poll(Target::Stream(*id)));
                }
                Effect::PollsEvent(event) => self.note.end_poll(Target::Event(Handle::of(event))),
                Effect::CreatesStream { made, flags } if has_succeeded => {
                    streams::created(*made, flags)
                }
                Effect::BeginsCapture(stream) | Effect::EndsCapture(stream) => {
                    let has_begun = has_succeeded && matches!(effect, Effect::BeginsCapture(_));
                    if !has_begun && !driver::is_known_to_capture(stream) {
                        streams::id_of(stream).into_iter().for_each(captures::end);
                    }
                }
                Effect::CreatesEvent { made, flags } if has_succeeded => {
                    events::created(Handle::of(*made), flags)
                }
                Effect::ImportsEvent(made) if has_succeeded => events::imported(Handle::of(*made)),
                Effect::GetsKernel(made) if has_succeeded => {
                    kernels::note_library_kernel(Handle::of(*made))
                }
                Effect::UnloadsCode => kernels::forget_handles(),
                Effect::ClaimsPrimary(_) => self.claims = None,
                Effect::Ends(_) => self.may_end.take().into_iter().for_each(|it| it.finish(result)),
                _ => {}
            }
        }
    }

    /// Finds the stream's queue, and lets the watchdog report this call if it blocks.
    #[inline]
    fn select(&mut self, stream: CUstream, activity: Activity) {
        self.stream = streams::id_of(stream);
        self.note.enter(self.real, self.stream.map_or(Target::Device, Target::Stream), activity);
        self.recorder.select(self.stream, stream);
    }

    fn pause_records(&mut self, contexts: impl IntoIterator<Item = &'static Context>) {
        self.pauses.extend(contexts.into_iter().map(|context| context.records.pause()));
    }

    /// A record in the legacy stream can crash the driver while any capture is beginning.
    fn before_capture(&mut self) {
        overtaking::prepare(Change::Capture(self.recorder.queue()));
        self.pause_records(Context::all());
    }

    #[inline]
    unsafe fn before_work(&mut self, stream: CUstream, request: Request) -> Option<CUresult> {
        self.recorder.measure_gap();
        let activity = match request {
            Request::BlockingCopy => Activity::Waiting,
            Request::Record { .. } | Request::Wait(_) => Activity::Other,
            _ => Activity::Launching,
        };
        self.select(stream, activity);
        self.began = None;
        match request {
            Request::KernelWith(_, attributes) => {
                // SAFETY: the attributes are the program's.
                unsafe { events_in(attributes) }.for_each(lose_sight_of)
            }
            Request::Record { event, .. } if captures::any_is_open() => {
                overtaking::prepare(Change::EventEnds(Handle::of(event)))
            }
            Request::Record { event, .. } => overtaking::prepare(Change::Record(Handle::of(event))),
            // A wait for a captured event makes the stream join that capture.
            Request::Wait(event)
                if captures::any_is_open() && events::record_of(Handle::of(event)).is_none() =>
            {
                self.before_capture()
            }
            // A wait that shared an event would hide which stream holds this one up.
            Request::Wait(_) | Request::BlockingCopy => self.recorder.end_run(),
            _ => {}
        }
        let queue = self.recorder.queue()?;
        overtaking::prepare(Change::Work(queue));
        if let Request::BlockingCopy = request {
            let context = queue.context;
            let is_long = self.waiter.begin();
            let answer = is_long.then(|| self.waiter.wait(Subject::Turn(queue.clone()))).flatten();
            self.pause_records([context]);
            return answer;
        }
        let may_be_full = queue.len() >= MIN_FULL_LENGTH;
        // Another thread could record or destroy an event while a call that takes one slept.
        if may_be_full && activity == Activity::Launching {
            // The first launch after a sleep is slow whether or not it has room.
            self.began = (!self.waiter.wait_for_room(queue)).then(Instant::now);
        }
        if may_be_full || matches!(request, Request::Copy) {
            self.pauses.push(queue.context.new_events.pause());
        }
        None
    }

    #[inline]
    unsafe fn add_work(&mut self, stream: CUstream, request: Request) {
        let took = self.began.map(|began| began.elapsed());
        let is_open = self.recorder.queue().is_some_and(|queue| !queue.is_closed());
        // SAFETY: the stream is the program's, and has not been destroyed.
        let runs = is_open && !unsafe { captures::takes(Handle::of(stream)) };
        // SAFETY: the request is the program's, and has succeeded.
        let work = runs.then(|| unsafe { self.work_of(request) });
        let added = work.and_then(|work| {
            // A record is never what is stuck or has faulted, and programs make many.
            let stack = if let Work::Record = work { Stack::default() } else { self.stack.read() };
            let origin = Origin { thread: self.note.id, stack };
            if profile::is_sampling() && work.is_launch() {
                return self.observer.add_launch(&mut self.recorder, work, origin);
            }
            self.recorder.add(work, origin)
        });
        let added = added.zip(self.recorder.queue());
        match request {
            Request::Record { event, is_external: true } => events::forget(Handle::of(event)),
            Request::Record { event, .. } => {
                let record = added.map(|(number, queue)| Place { queue: queue.clone(), number });
                events::recorded(Handle::of(event), record);
            }
            _ => {}
        }
        if let Some((took, (number, queue))) = took.zip(added) {
            if lock(&queue.room).note_launch(number, took) {
                let _relaxed = driver::Relaxed::new();
                queue.advance(|event| queue.context.has_finished(event));
                lock(&queue.room).set_full_length(queue.len());
            }
        }
    }

    #[inline]
    unsafe fn work_of(&mut self, request: Request) -> Work {
        match request {
            Request::Kernel(kernel) | Request::KernelWith(kernel, _) => {
                self.waiter.note_launch(Handle::of(kernel));
                // SAFETY: the driver has just launched it, with those attributes.
                unsafe {
                    let may_start_early =
                        matches!(request, Request::KernelWith(_, all) if allows_early_start(all));
                    Work::Kernel(Kernel { may_start_early, ..self.kernels.get(Handle::of(kernel)) })
                }
            }
            Request::Graph(graph) => {
                self.waiter.note_launch(Handle::of(graph));
                Work::Graph(Handle::of(graph))
            }
            Request::Copy | Request::BlockingCopy => Work::Copy,
            Request::Fill => Work::Fill,
            Request::HostFunction => Work::HostFunction,
            Request::Wait(event) => Work::Wait(events::record_of(Handle::of(event))),
            Request::Record { .. } => Work::Record,
            Request::Other => Work::Other(self.real.name),
        }
    }

    fn wait_for_stream(&mut self, stream: CUstream) -> Option<CUresult> {
        self.select(stream, Activity::Waiting);
        self.covered = self.recorder.queue().and_then(|queue| queue.last());
        self.waiter.begin().then_some(())?;
        self.waiter.wait(Subject::Stream(self.recorder.queue()?.clone()))
    }

    fn wait_for_event(&mut self, event: Handle) -> Option<CUresult> {
        let note = events::note_of(event);
        // Another thread may record the event again, and this wait would not follow that.
        let pending = note.as_ref().and_then(|it| it.record.as_ref()).filter(|it| it.is_pending());
        let target = pending.map_or(Target::Event(event), |it| Target::Record(it.queue.id));
        self.note.enter(self.real, target, Activity::Waiting);
        self.waiter.begin().then_some(())?;
        self.waiter.wait(Subject::Event(event, note.filter(|it| !it.has_wait_flag)?.record?))
    }

    fn wait_for_context(&mut self, context: CUcontext) -> Option<CUresult> {
        let context = or_current(context);
        self.note.enter(
            self.real,
            context.map_or(Target::Device, Target::Context),
            Activity::Waiting,
        );
        self.waiter.begin().then_some(())?;
        self.waiter.wait(Subject::Context(context?))
    }

    fn close_stream(&mut self, stream: CUstream) {
        self.select(stream, Activity::Other);
        let Some(id @ StreamId::Created(_)) = self.stream else { return };
        if let Some(queue) = self.recorder.queue() {
            overtaking::prepare(Change::StreamEnds(queue));
            streams::close(id);
            // Another thread may be in the middle of a record.
            drop(queue.context.records.pause());
        }
        captures::end(id);
    }

    fn note_poll_of_stream(&mut self, stream: CUstream) {
        self.select(stream, Activity::Other);
        let Some(polled) = self.recorder.queue() else { return };
        let busy = (polled.len() > 0).then(|| polled.clone());
        if let Some(busy) = busy.or_else(|| follower::busy_queues(|it| polled.covers(it)).pop()) {
            self.note.poll(self.real.name, Target::Stream(polled.id), Some(busy));
        }
    }

    fn note_poll_of_event(&mut self, event: Handle) {
        let poll = |queue| self.note.poll(self.real.name, Target::Event(event), queue);
        match events::note_of(event) {
            Some(events::Note { is_shared: true, .. }) => poll(None),
            Some(events::Note { record: Some(record), .. }) => poll(Some(record.queue)),
            // A graph or a launch records it, in a stream that we do not know.
            _ => follower::longest_busy().into_iter().for_each(|queue| poll(Some(queue))),
        }
    }
}

fn or_current(context: CUcontext) -> Option<Handle> {
    (!context.is_null()).then(|| Handle::of(context)).or_else(driver::current_context)
}

fn lose_sight_of(event: CUevent) {
    overtaking::prepare(Change::Record(Handle::of(event)));
    events::forget(Handle::of(event));
}
