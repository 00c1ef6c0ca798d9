//! An event whose records we see, so that we can guard its waits and captures against them.
//!
//! Most events are never recorded in a capture, during a wait, or behind a wait that can break.
//! Their calls take no lock and allocate nothing. The others go through a [`SharedEvent`].

use super::flags::EventFlags;
use super::raw::RawEvent;
use super::shared::{EventOwnership, SharedEvent, State};
use crate::cuda::context::Context;
use crate::cuda::driver::Handle;
use crate::cuda::stream::BorrowedStream;
use crate::cuda::verdict::WaitsAhead;
use crate::error::Result;
use crate::os::fork;
use crate::sys::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUevent};
use crate::wait::{LastUses, Source};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, RwLockReadGuard};

/// The `latest_stream` of an event that is unrecorded, or that a graph's node records.
const NO_STREAM: usize = 0;
/// The `latest_stream` of an event whose latest record covered a whole context.
const EVERY_STREAM: usize = usize::MAX;

#[derive(Debug)]
pub struct TrackedEvent {
    raw: Handle<CUevent>,
    ownership: EventOwnership,
    /// The `stream_token` of the latest record that we saw.
    latest_stream: AtomicUsize,
    was_ever_captured: AtomicBool,
    /// Whether the shared state has any waits ahead of the latest record.
    has_waits_ahead: AtomicBool,
    /// The driver cannot be asked for these, so an adopted handle has none.
    pub flags: Option<EventFlags>,
    /// Only an imported event has these. A stream's wait reads memory that goes with that event.
    pub stream_waits: Option<Box<LastUses>>,
    shared: OnceLock<Arc<SharedEvent>>,
    context: Context,
}

impl TrackedEvent {
    /// # Safety
    ///
    /// `raw` must be an event of `context`, and `ownership` must say who destroys it.
    #[inline]
    pub unsafe fn new(context: &Context, raw: CUevent, ownership: EventOwnership) -> Self {
        Self {
            raw: Handle(raw),
            ownership,
            latest_stream: AtomicUsize::new(NO_STREAM),
            was_ever_captured: AtomicBool::new(false),
            has_waits_ahead: AtomicBool::new(false),
            flags: None,
            stream_waits: None,
            shared: OnceLock::new(),
            context: context.clone(),
        }
    }

    #[inline]
    pub fn raw(&self) -> RawEvent<'_> {
        // SAFETY: `self` keeps the event and its context alive.
        unsafe { RawEvent::new(self.raw.0) }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn into_raw(mut self) -> CUevent {
        self.shared.get().inspect(|shared| shared.give_away());
        self.ownership = EventOwnership::Caller;
        self.raw.0
    }

    pub fn share(&self) -> Arc<SharedEvent> {
        // After a fork, the cell or the lock may be held for ever. A new share reports the fork.
        if fork::in_child() { self.new_share() } else { self.shared().clone() }
    }

    /// The caller has ruled out a fork.
    fn shared(&self) -> &Arc<SharedEvent> {
        self.shared.get_or_init(|| self.new_share())
    }

    fn new_share(&self) -> Arc<SharedEvent> {
        SharedEvent::new(self.raw, self.ownership.clone(), self.context.clone())
    }

    /// The caller has entered the stream.
    #[inline]
    pub fn record(&self, stream: BorrowedStream<'_>) -> Result<()> {
        if stream.capturing()? {
            self.was_ever_captured.store(true, Ordering::SeqCst);
            return self.shared().record_in_capture(stream);
        }
        let token = stream_token(stream);
        let waits_ahead = stream.waits_ahead()?;
        if self.needs_lock_to_record() || !waits_ahead.is_empty() {
            let is_same = self.latest_stream.load(Ordering::Relaxed) == token;
            self.record_shared(is_same.then_some(stream), waits_ahead, || {
                self.raw().record(stream)
            })?;
        } else {
            self.raw().record(stream)?;
        }
        self.latest_stream.store(token, Ordering::Relaxed);
        Ok(())
    }

    /// The caller has entered the stream, and has seen that it is capturing.
    pub fn record_external(&self, stream: BorrowedStream<'_>) -> Result<()> {
        fork::check("record")?;
        self.latest_stream.store(NO_STREAM, Ordering::Relaxed);
        self.record_shared(None, WaitsAhead::default(), || self.raw().record_external(stream))
    }

    pub fn record_context(&self, context: &Context) -> Result<()> {
        fork::check("record")?;
        self.record_shared(None, context.waits_ahead(), || self.raw().record_context(context))?;
        self.latest_stream.store(EVERY_STREAM, Ordering::Relaxed);
        Ok(())
    }

    /// See [`SharedEvent::record`].
    fn record_shared(
        &self,
        same_stream: Option<BorrowedStream<'_>>,
        waits_ahead: WaitsAhead,
        record: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // Another process would take this record for good work.
        if self.flags.is_some_and(|flags| flags.contains(EventFlags::INTERPROCESS)) {
            waits_ahead.check()?;
        }
        self.shared().record(same_stream, waits_ahead, &self.has_waits_ahead, record)
    }

    #[inline]
    fn has_waits_ahead(&self) -> bool {
        self.has_waits_ahead.load(Ordering::Relaxed)
    }

    /// Returns the waits ahead of the latest record.
    #[inline]
    pub fn waits_ahead(&self) -> Result<WaitsAhead> {
        if !self.has_waits_ahead() {
            return Ok(WaitsAhead::default());
        }
        fork::check("using an event")?;
        Ok(self.shared().waits_ahead())
    }

    /// Whether a stream that waits for it takes on waits ahead, or must keep it alive.
    #[inline]
    pub fn has_notes_for_waits(&self) -> bool {
        self.has_waits_ahead() || self.stream_waits.is_some()
    }

    /// Keeps an imported event until the point that `mark` makes, or for ever if that fails.
    pub fn outlive(&self, mark: impl FnOnce() -> Result<Arc<dyn Source>>) -> Result<()> {
        let Some(stream_waits) = &self.stream_waits else { return Ok(()) };
        stream_waits.note(mark).inspect_err(|_| std::mem::forget(self.share()))
    }

    /// Just after a whole context's record completes, the driver can still give the timestamp of
    /// the record before it.
    #[inline]
    pub fn has_unreliable_timestamp(&self) -> bool {
        self.latest_stream.load(Ordering::Relaxed) == EVERY_STREAM
    }

    #[inline]
    fn needs_lock_to_record(&self) -> bool {
        // Each wait in progress holds a share, through its `EventWait`.
        self.shared.get().is_some_and(|shared| {
            Arc::strong_count(shared) > 1
                || self.was_ever_captured.load(Ordering::Relaxed)
                || self.has_waits_ahead()
        })
    }

    /// Whether a question must look at the shared state, for a capture or for waits ahead.
    #[inline]
    pub fn needs_lock_to_ask(&self) -> bool {
        self.was_ever_captured.load(Ordering::Acquire) | self.has_waits_ahead()
    }

    /// See [`SharedEvent::lock_uncaptured`].
    #[inline]
    pub fn lock_uncaptured(
        &self,
        call: &'static str,
    ) -> Result<Option<RwLockReadGuard<'_, State>>> {
        if !self.was_ever_captured.load(Ordering::Acquire) {
            return Ok(None);
        }
        fork::check(call)?;
        self.shared().lock_uncaptured(call).map(Some)
    }
}

impl Drop for TrackedEvent {
    #[inline]
    fn drop(&mut self) {
        if let Some(stream_waits) = self.stream_waits.take() {
            stream_waits.keep(|| self.share());
        }
        if matches!(self.ownership, EventOwnership::Us)
            && self.shared.get().is_none()
            && !self.context.was_reset()
        {
            // SAFETY: we own the handle, no wait shares it, and its context is still held.
            let _ = unsafe { driver!(cuEventDestroy(self.raw.0)) };
        }
    }
}

/// Returns a number that tells a context's live streams apart, without a driver call.
#[inline]
fn stream_token(stream: BorrowedStream<'_>) -> usize {
    thread_local! {
        static THIS_THREAD: u8 = const { 0 };
    }
    match stream.as_raw() {
        raw if raw == CU_STREAM_PER_THREAD => THIS_THREAD.with(|it| std::ptr::from_ref(it).addr()),
        raw if raw.is_null() => CU_STREAM_LEGACY.addr(),
        raw => raw.addr(),
    }
}
