//! The end of a counter that waits.

use super::handshake::Handshake;
use super::page::{Page, check_value};
use super::presence::Presence;
use super::progress::Progress;
use crate::cuda::verdict::{Verdict, WaitsAhead};
use crate::cuda::{AsStream, Context, Marker};
use crate::error::{Error, Result};
use crate::os::fork;
use crate::wait::{Completion, LastUses, Sealed, Source, StepHistory, awaitable};
use std::fmt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

/// Waits for the values that another process's [`CounterWriter`](crate::CounterWriter) signals.
///
/// The counter *ends* if the writer goes or fails, or if a stream's wait reaches its limit. Values that had
/// come stay reached, and every wait for a greater one fails.
pub struct CounterReader {
    progress: Arc<Progress>,
    last_waits: LastUses,
}

impl CounterReader {
    /// Takes the counter that the process at the socket's other end [offers](crate::CounterWriter::offer).
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after the socket's read timeout, or 10 s if it has
    /// none. [`MalformedHandle`](crate::ErrorKind::MalformedHandle) if the peer is faulty, and
    /// [`OwnHandle`](crate::ErrorKind::OwnHandle) if it is this process.
    pub fn accept(context: &Context, socket: &UnixStream) -> Result<Self, Error> {
        fork::check("CounterReader::accept")?;
        Handshake::begin(socket, "CounterReader::accept")?.accept(|file| {
            let progress = Progress::new(Page::map(context, &file)?, Presence::claim(file)?);
            Ok(Self { progress, last_waits: LastUses::default() })
        })
    }

    /// Returns the counter's reaching `value` or more, to wait for on the host.
    #[must_use]
    pub fn reaching(&self, value: u64) -> Reaching {
        Reaching { progress: self.progress.clone(), value }
    }

    /// Makes later work in `stream` wait on the device until the counter reaches `value`.
    ///
    /// If the counter ends or `limit` passes first, the wait is broken. The stream then runs on, and
    /// its later markers, events and signals fail with that error, until
    /// [`clear_broken_waits`](crate::StreamExt::clear_broken_waits). A limit is an hour at most. The stream
    /// is held as by a [`Gate`](crate::Gate), with the same effects on other calls.
    ///
    /// # Errors
    ///
    /// Queues nothing if the stream is capturing or is of another context, or if the counter has
    /// ended below `value`, which counts as a broken wait too.
    pub fn stream_wait(
        &self,
        stream: impl AsStream,
        value: u64,
        limit: Duration,
    ) -> Result<Reaching, Error> {
        const CALL: &str = "CounterReader::stream_wait";
        let stream = stream.as_stream();
        let _entered = stream.enter()?;
        let page = &self.progress.page;
        page.check_stream(stream, CALL)?;
        check_value(value, CALL)?;
        let (state, verdict) = (stream.state()?, Arc::<Verdict>::default());
        stream.put_behind(&state, &WaitsAhead::one(&verdict))?;
        // The limit starts first, because queuing the wait can block behind an earlier one.
        if self.progress.begin_stream_wait(value, limit, &verdict)? {
            // SAFETY: the page is kept until the stream has passed the marker below.
            unsafe { page.queue_wait(stream, value) }
                .inspect_err(|_| self.progress.withdraw_stream_wait(&verdict))?;
            self.last_waits
                .note(|| Ok(Arc::new(Marker::record_bare(stream, state)?)))
                .inspect_err(|_| std::mem::forget(self.progress.clone()))?;
        }
        Ok(self.reaching(value))
    }
}

impl Drop for CounterReader {
    fn drop(&mut self) {
        std::mem::take(&mut self.last_waits).keep(|| self.progress.clone());
    }
}

impl fmt::Debug for CounterReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CounterReader").finish_non_exhaustive()
    }
}

/// A counter's reaching a value, as a [`Completion`] that can also be awaited.
///
/// It fails with [`PeerGone`](crate::ErrorKind::PeerGone) if the writer goes or fails first, and with
/// [`GateExpired`](crate::ErrorKind::GateExpired) if a stream's limit has ended the counter. It
/// keeps the reader's end open.
#[derive(Clone)]
pub struct Reaching {
    progress: Arc<Progress>,
    value: u64,
}

impl Source for Reaching {
    fn query(&self) -> Result<bool> {
        check_value(self.value, "CounterReader::reaching")?;
        self.progress.has_reached(self.value)
    }

    fn own_history(&self) -> Option<&StepHistory> {
        Some(&self.progress.history)
    }
}

impl Sealed for Reaching {
    fn query_once(&self) -> Result<bool> {
        self.query()
    }

    fn source(&self) -> Arc<dyn Source> {
        Arc::new(self.clone())
    }
}

impl Completion for Reaching {}
awaitable!(impl Reaching, impl &Reaching);

impl fmt::Debug for Reaching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reaching").field(&self.value).finish()
    }
}
