//! Runs a callback, or drops a value, once work has ended.

use super::callback_thread::CallbackThread;
use super::entry::{Entry, Recipient};
use super::reactor_thread;
use crate::error::{Error, ErrorKind, Result};
use crate::os::threads;
use crate::wait::pacing::{Position, Source, StreamHistory, WaitPolicy};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Each time that this many more callbacks are due, those who add one sleep for another step.
const BACKLOG_STEP: usize = 2048;
const SLEEP_STEP: Duration = Duration::from_micros(50);
const MAX_STEPS: usize = 20;
/// How many failed queries a kept value's wait puts up with, before the value is leaked.
const MAX_RETRIES: u32 = 16;

/// Does all of [`on_complete`] that can fail, so that a caller can find out before it takes a value.
pub fn start_callbacks(call: &'static str) -> Result<()> {
    reactor_thread::started()?;
    CallbackThread::started()?;
    if threads::is_exiting() {
        let advice = "the process is exiting, so callbacks no longer run; call wait instead";
        return Err(Error::new(ErrorKind::ContextDestroyed, call, advice));
    }
    Ok(())
}

/// Runs `callback` on the callback thread, once the source has finished or failed.
pub fn on_complete(
    source: Arc<dyn Source>,
    policy: Option<WaitPolicy>,
    callback: impl FnOnce(Result<()>) + Send + 'static,
) -> Result<()> {
    start_callbacks("on_complete")?;
    let thread = CallbackThread::started()?;
    let entry =
        Entry::new(source, policy, Recipient::Callback { thread, callback: Box::new(callback) });
    let registration = reactor_thread::started()?.register(entry, Instant::now());
    let backlog = registration.finished_ahead + thread.backlog();
    // Our own threads are the ones that work the backlog off, so they must not sleep.
    if backlog >= BACKLOG_STEP && threads::role().is_none() {
        std::thread::sleep(SLEEP_STEP * (backlog / BACKLOG_STEP).min(MAX_STEPS) as u32);
    }
    Ok(())
}

/// Drops `value` on the callback thread once the device cannot be using it. An error has the value.
pub fn drop_after(source: Arc<dyn Source>, value: impl Send + 'static) -> Result<()> {
    if let Err(error) = start_callbacks("keep_alive") {
        return Err(error.returning(Box::new(value)));
    }
    let value = ManuallyDrop::new(value);
    let release = move |outcome: Result<()>| {
        if outcome.err().is_none_or(|error| error.ends_all_work()) {
            drop(ManuallyDrop::into_inner(value));
        }
    };
    let source = Arc::new(Retrying { source, failures: AtomicU32::new(0) });
    on_complete(source, Some(WaitPolicy::Sleep), release)
}

/// Takes a failed query for "not yet". Nobody would see the error, and the next query may work.
struct Retrying {
    source: Arc<dyn Source>,
    failures: AtomicU32,
}

impl Source for Retrying {
    fn query(&self) -> Result<bool> {
        self.source.query().or_else(|error| {
            let gives_up =
                error.ends_all_work() || self.failures.fetch_add(1, Relaxed) >= MAX_RETRIES;
            if gives_up { Err(error) } else { Ok(false) }
        })
    }

    fn position(&self) -> Option<(&StreamHistory, &Position)> {
        self.source.position()
    }
}
