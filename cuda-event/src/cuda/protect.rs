//! Keeps a value alive while a stream's work uses it.

use super::driver::Relaxed;
use super::marker::Marker;
use super::stream::BorrowedStream;
use crate::error::{Error, Result};
use crate::os::lock::unpoisoned;
use crate::wait::{Completion, Key, awaitable, delegate_completion, drop_after, start_callbacks};
use std::fmt;
use std::sync::Mutex;

/// Queued work and the value that it uses, from [`StreamExt::protect`](crate::StreamExt::protect).
///
/// Wait for it as for a [`Marker`], or take the value back. If it is dropped instead, the value is
/// dropped on the callback thread, once the work has finished or its context has faulted.
pub struct Protected<V: Send + 'static> {
    marker: Marker,
    /// `None` once it has been taken. The mutex is never locked: it only makes this type `Sync`.
    value: Option<Mutex<Box<V>>>,
}

impl<V: Send + 'static> Protected<V> {
    /// Returns the marker after the work. Its clones do not hold the value.
    pub fn marker(&self) -> &Marker {
        &self.marker
    }

    /// Blocks until the work has finished, and returns the value.
    ///
    /// For a time limit, call [`wait_timeout`](Completion::wait_timeout) first.
    pub fn wait_take(self) -> Result<V, Error> {
        self.marker.wait()?;
        Ok(self.into_value())
    }

    /// [`wait_take`](Self::wait_take) as a future. Dropping the future is like dropping `self`.
    pub async fn take(self) -> Result<V, Error> {
        (&self.marker).await?;
        Ok(self.into_value())
    }

    fn into_value(mut self) -> V {
        *unpoisoned(self.value.take().expect("it is taken only once").into_inner())
    }
}

impl<V: Send + 'static> Drop for Protected<V> {
    fn drop(&mut self) {
        // `protect((), ..)` is common, and has nothing to keep.
        let has_anything_to_keep = size_of::<V>() > 0 || std::mem::needs_drop::<V>();
        if let Some(value) = self.value.take().filter(|_| has_anything_to_keep) {
            // `protect` started the threads, so this fails only after a fork or during the exit.
            let _ = drop_after(self.marker.passing(), value);
        }
    }
}

delegate_completion!([V: Send + 'static] impl Protected<V>, |work| &work.marker);
awaitable!([V: Send + 'static] impl Protected<V>, [V: Send + 'static] impl &Protected<V>);

impl<V: Send + 'static> fmt::Debug for Protected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Protected").field("marker", &self.marker).finish_non_exhaustive()
    }
}

pub(super) fn protect<V: Send + 'static, T, E: From<Error>>(
    stream: BorrowedStream<'_>,
    key: Option<Key>,
    value: V,
    queue_work: impl FnOnce(&mut V) -> Result<T, E>,
) -> Result<(T, Protected<V>), E> {
    let stream = stream.on_this_thread();
    if let Err(refusal) = check_can_protect(stream) {
        drop_relaxed(value);
        return Err(refusal.into());
    }
    let mut in_use = InUse { stream, value: Some(Box::new(value)) };
    let output = queue_work(in_use.value.as_mut().expect("it was just set"));
    let value = in_use.value.take().expect("only this takes it");
    // A failed step is cut short, so its length says nothing about its key.
    let work = match Marker::record(stream, false, key.filter(|_| output.is_ok())) {
        Ok(marker) => Ok(Protected { marker, value: Some(Mutex::new(value)) }),
        Err(error) => Err(give_up(value, error)),
    };
    match (output, work) {
        (Ok(output), work) => Ok((output, work?)),
        // The caller must get the value back, even at the price of its own error.
        (Err(_), Err(unmarked)) if !unmarked.ends_all_work() => Err(unmarked.into()),
        (Err(error), _) => Err(error),
    }
}

fn check_can_protect(stream: BorrowedStream<'_>) -> Result<()> {
    let _entered = stream.enter()?;
    stream.refuse_capture("protect")?;
    start_callbacks("protect")
}

/// A value that the caller's closure is queuing work on. Its drop covers a panic there.
struct InUse<'a, V: Send + 'static> {
    stream: BorrowedStream<'a>,
    value: Option<Box<V>>,
}

impl<V: Send + 'static> Drop for InUse<'_, V> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            let _ = keep_alive(self.stream, value);
        }
    }
}

pub(super) fn keep_alive(stream: BorrowedStream<'_>, value: impl Send + 'static) -> Result<()> {
    match Marker::record(stream, false, None) {
        Ok(marker) => keep_alive_until(&marker, value),
        Err(error) => Err(give_up(Box::new(value), error)),
    }
}

/// Drops a value whose work could not be marked, if that is safe, or else hands it back.
fn give_up(value: Box<impl Send + 'static>, error: Error) -> Error {
    if !error.ends_all_work() {
        return error.returning(value);
    }
    drop_relaxed(value);
    error
}

/// The value may free memory, which in the default mode would invalidate a capture.
fn drop_relaxed<V>(value: V) {
    let _relaxed = Relaxed::enter();
    drop(value);
}

/// Drops `value` on the callback thread, once the device has passed `marker` or has faulted.
///
/// Users get only `StreamExt::keep_alive`, since with this form a failed `mark` would drop the value
/// while the work still uses it. In Python the caller's own reference outlives that failure.
pub fn keep_alive_until(marker: &Marker, value: impl Send + 'static) -> Result<()> {
    drop_after(marker.passing(), value)
}
