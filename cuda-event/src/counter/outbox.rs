//! What the reader can see of a writer, which is kept until the writer's last signal has passed.
//!
//! After a fault or a reset the device stores no more signals, although the process may live on. So
//! the deadlines' thread asks about the device now and then, and ends the counter if it is lost.

use super::page::{Failure, Page, Word};
use super::presence::Presence;
use crate::cuda::{Context, Marker, Stream, StreamExt};
use crate::error::{Error, Result};
use crate::os::alarm::{Alarm, DEADLINES};
use crate::os::lock::unpoisoned;
use crate::os::threads::DriverAccess;
use crate::wait::drop_later;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::task::Wake;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Outbox {
    pub signals: Arc<Signals>,
    presence: Mutex<Presence>,
    /// A fault makes every query fail, even of this marker, which has no work ahead of it.
    probe: Marker,
    next_look: Mutex<Option<Alarm>>,
}

/// The part that the gates' thread may hold, since dropping it cannot block.
pub(super) struct Signals {
    pub page: Page,
    /// The value of the last one that was queued.
    pub queued: AtomicU64,
    /// Why we have ended the counter, once we have.
    pub ended: OnceLock<Error>,
}

impl Signals {
    pub fn end_at(&self, last_good: u64, failure: Failure, cause: &Error) {
        self.ended.get_or_init(|| cause.clone());
        self.page.end_at(last_good, failure);
    }
}

impl Outbox {
    pub fn open(context: &Context, page: Page, presence: Presence) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            signals: Arc::new(Signals { page, queued: AtomicU64::new(0), ended: OnceLock::new() }),
            presence: Mutex::new(presence),
            probe: Stream::non_blocking(context)?.mark()?,
            next_look: Mutex::new(None),
        }))
    }

    pub fn presence(&self) -> MutexGuard<'_, Presence> {
        unpoisoned(self.presence.lock())
    }

    /// Looks at the device from now on. The reader must have accepted, since that sets the ceiling.
    pub fn watch_device(self: &Arc<Self>) -> Result<()> {
        let look = Arc::new(Look(Arc::downgrade(self))).into();
        let mut next_look = unpoisoned(self.next_look.lock());
        *next_look = Some(DEADLINES.set(Instant::now() + LOOK_EVERY, &look)?);
        Ok(())
    }

    /// Whether a queued signal has yet to come, can still come, and has a reader.
    pub fn has_signals_to_deliver(&self) -> bool {
        let load = |word| self.signals.page.word(word).load(Ordering::SeqCst);
        let last_good = self.signals.queued.load(Ordering::Relaxed).min(load(Word::Ceiling));
        load(Word::Value) < last_good
            && self.presence().peer_is_there()
            && !self.end_if_device_is_lost()
    }

    /// Returns whether the device is lost, and ends the counter if so.
    fn end_if_device_is_lost(&self) -> bool {
        let Some(loss) = self.probe.check_for_fault().err().filter(Error::ends_all_work) else {
            return false;
        };
        let stored = self.signals.page.word(Word::Value).load(Ordering::SeqCst);
        self.signals.end_at(stored, Failure::DeviceLost, &loss);
        true
    }
}

struct Look(Weak<Outbox>);

impl Wake for Look {
    fn wake(self: Arc<Self>) {
        let Some(outbox) = self.0.upgrade() else { return };
        if DriverAccess::begin().is_some_and(|_access| !outbox.end_if_device_is_lost()) {
            // This is the timer's own thread, so it cannot fail to start.
            let _ = outbox.watch_device();
        }
        // Releasing the context can block, which would delay futures' deadlines.
        Arc::into_inner(outbox).into_iter().for_each(drop_later);
    }
}
