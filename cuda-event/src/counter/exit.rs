//! Holds up the process's exit until its queued signals have come, which would otherwise be lost.

use super::outbox::Outbox;
use crate::os::fork;
use crate::os::lock::unpoisoned;
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

/// A signal may stand behind work that never ends.
const LIMIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_micros(500);

static OUTBOXES: Mutex<Vec<Weak<Outbox>>> = Mutex::new(Vec::new());

/// The driver has started, so our handler runs before the one that tears the driver down.
pub(super) fn wait_at_exit_for(outbox: &Arc<Outbox>) {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler cannot unwind, and using the driver has pinned this library.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(wait_for_signals) });
    let mut outboxes = unpoisoned(OUTBOXES.lock());
    outboxes.retain(|it| it.strong_count() > 0);
    outboxes.push(Arc::downgrade(outbox));
}

extern "C" fn wait_for_signals() {
    if fork::in_child() {
        return;
    }
    let deadline = Instant::now() + LIMIT;
    let outboxes: Vec<_> = unpoisoned(OUTBOXES.lock()).iter().filter_map(Weak::upgrade).collect();
    while outboxes.iter().any(|it| it.has_signals_to_deliver()) && Instant::now() < deadline {
        std::thread::sleep(LOOK_EVERY);
    }
    // Releasing a context would wait for the device, with no limit.
    std::mem::forget(outboxes);
}
