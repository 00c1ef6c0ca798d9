//! What can be done with any stream.

use super::dependency::Dependency;
use super::event::{Event, EventFlags};
use super::gate::Gate;
use super::marker::{Marker, TimedMarker};
use super::protect::{Protected, keep_alive, protect};
use super::stream::AsStream;
use crate::error::{Error, Result};
use crate::sys::CUevent_wait_flags;
use crate::wait::{Key, WaitPolicy};
use std::hash::Hash;
use std::time::Duration;

/// Operations on every [`AsStream`]: ours, borrowed, or another crate's.
///
/// cudarc's and cuda-core's per-thread handle is a different stream on each thread, and nothing
/// says which thread queued the work. On it, only [`protect`](Self::protect) and
/// [`is_capturing`](Self::is_capturing) work. The others give
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument): use
/// [`Context::per_thread_stream`](crate::Context::per_thread_stream) for them.
pub trait StreamExt: AsStream {
    /// Marks the point after all the work queued so far.
    ///
    /// # Errors
    ///
    /// [`Capturing`](crate::ErrorKind::Capturing) if the stream is, and the capture is unharmed.
    #[inline]
    fn mark(&self) -> Result<Marker, Error> {
        Marker::record(self.as_stream(), false, None)
    }

    /// [`mark`](Self::mark), saying what kind of step the work is, such as its batch size.
    ///
    /// Steps with one key should take about as long. Each key has its own history, so a wait knows
    /// when this step is due even if the lengths change from one to the next. A stream remembers
    /// the 1,024 keys used last, and waits for any other as if it had no key.
    ///
    /// ```
    /// use cuda_event::{Completion, Context, Stream, StreamExt};
    ///
    /// let stream = Stream::new(&Context::primary(0)?)?;
    /// for batch_size in [1, 8, 2] {
    ///     // Launch the step here.
    ///     stream.mark_keyed(("decode", batch_size))?.wait()?;
    /// }
    /// # Ok::<(), cuda_event::Error>(())
    /// ```
    #[inline]
    fn mark_keyed(&self, key: impl Hash) -> Result<Marker, Error> {
        Marker::record(self.as_stream(), false, Some(Key::of(&key)))
    }

    /// [`mark`](Self::mark), with a timestamp.
    #[inline]
    fn mark_timed(&self) -> Result<TimedMarker, Error> {
        Marker::record(self.as_stream(), true, None).map(TimedMarker)
    }

    /// Queues work that uses `value`, such as a pinned buffer, and holds it until the device can no
    /// longer be using it. Returns the closure's output, and the work, which can give the value back.
    ///
    /// The value does not move once the closure has seen it, until it is taken back. Only this
    /// stream's work is covered, so join any other stream that uses the value before returning.
    ///
    /// ```
    /// use cuda_event::{Context, Error, Stream, StreamExt};
    ///
    /// let stream = Stream::new(&Context::primary(0)?)?;
    /// let upload = |buffer: &mut Vec<u8>| Ok::<_, Error>(buffer.len()); // queue the copy here
    /// let (bytes, work) = stream.protect(vec![0; 4096], upload)?;
    /// let buffer = work.wait_take()?;
    /// assert_eq!(buffer.len(), bytes);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The closure's error, or as for [`mark`](Self::mark). After an error or a panic in the
    /// closure, the value is dropped behind whatever was queued. After a fault, or a refusal before
    /// the closure has run, it is dropped at once. If the work cannot be marked although the context
    /// lives, the error [has the value](Error::take_value).
    fn protect<V: Send + 'static, T, E: From<Error>>(
        &self,
        value: V,
        queue_work: impl FnOnce(&mut V) -> Result<T, E>,
    ) -> Result<(T, Protected<V>), E> {
        protect(self.as_stream(), None, value, queue_work)
    }

    /// [`protect`](Self::protect), with a key as for [`mark_keyed`](Self::mark_keyed).
    fn protect_keyed<V: Send + 'static, T, E: From<Error>>(
        &self,
        key: impl Hash,
        value: V,
        queue_work: impl FnOnce(&mut V) -> Result<T, E>,
    ) -> Result<(T, Protected<V>), E> {
        protect(self.as_stream(), Some(Key::of(&key)), value, queue_work)
    }

    /// Holds `value` until the work so far has finished or faulted, and then drops it on the
    /// callback thread. Use it for each further stream that uses a value, with a share of that value.
    ///
    /// # Errors
    ///
    /// As for [`mark`](Self::mark). After a fault the value is dropped at once. After any other
    /// error, such as on a capturing stream, the error [has the value](Error::take_value).
    fn keep_alive(&self, value: impl Send + 'static) -> Result<(), Error> {
        keep_alive(self.as_stream(), value)
    }

    /// Makes later work in this stream wait for an event or a marker, on the device.
    ///
    /// The wait is for the event's latest record: recording or dropping it afterwards changes
    /// nothing. It may belong to another context.
    ///
    /// # Errors
    ///
    /// [`Capturing`](crate::ErrorKind::Capturing) if a capturing stream is given a marker.
    #[inline]
    #[doc(alias = "cuStreamWaitEvent", alias = "cudaStreamWaitEvent", alias = "waitEvent")]
    fn wait_event(&self, event: impl Dependency) -> Result<(), Error> {
        event.awaited().precede(self.as_stream())
    }

    /// Makes later work in this stream wait for the work so far in `other`, on the device.
    ///
    /// Under graph capture, this forks a stream from `other`, or joins `other` back.
    fn wait_stream(&self, other: impl AsStream) -> Result<(), Error> {
        let other = other.as_stream();
        if !other.is_capturing()? {
            return self.wait_event(other.mark()?);
        }
        // A captured event must never enter the pool.
        let edge = Event::with_flags(&other.context()?, EventFlags::DISABLE_TIMING)?;
        edge.record(other)?;
        self.wait_event(&edge)
    }

    /// Adds a node to the graph that this stream is capturing, which waits for `event` at each
    /// replay. The graph and its executables keep the event alive.
    ///
    /// # Errors
    ///
    /// [`NotCapturing`](crate::ErrorKind::NotCapturing) outside a capture.
    ///
    /// # Safety
    ///
    /// No other thread may end the capture or use its graph during this call.
    #[doc(alias = "CU_EVENT_WAIT_EXTERNAL", alias = "cudaEventWaitExternal")]
    unsafe fn wait_external(&self, event: &Event) -> Result<(), Error> {
        let stream = self.as_stream();
        let _entered = stream.enter()?;
        // SAFETY: the caller has the capture to itself.
        unsafe { event.tie_to_capture(stream, "wait_external") }?;
        event.tracked.raw().precede(stream, CUevent_wait_flags::CU_EVENT_WAIT_EXTERNAL)
    }

    /// Returns whether the stream is being captured into a graph.
    #[doc(alias = "cuStreamIsCapturing", alias = "cudaStreamIsCapturing")]
    fn is_capturing(&self) -> Result<bool, Error> {
        let stream = self.as_stream().on_this_thread();
        let _entered = stream.enter()?;
        stream.capturing()
    }

    /// Sets how this stream's markers are waited for, unless a [`Wait`](crate::Wait) overrides it.
    fn set_wait_policy(&self, policy: WaitPolicy) -> Result<(), Error> {
        let stream = self.as_stream();
        let _entered = stream.enter()?;
        stream.refuse_capture("set_wait_policy")?;
        stream.state()?.history.set_policy(policy);
        Ok(())
    }

    /// Holds later work in this stream until the [`Gate`] is opened or dropped, or `limit` has
    /// passed. A limit above an hour counts as an hour.
    ///
    /// # Errors
    ///
    /// [`Capturing`](crate::ErrorKind::Capturing), or
    /// [`LimitReached`](crate::ErrorKind::LimitReached) if the context has 4,096 gates that are
    /// alive or that their streams have not passed.
    #[doc(alias = "cuStreamWaitValue32")]
    fn hold(&self, limit: Duration) -> Result<Gate, Error> {
        Gate::close(self.as_stream(), limit)
    }

    /// Lets the stream's later work succeed again after a broken wait.
    ///
    /// A wait is *broken* if a gate's limit, or a counter's end, let the stream run on without what
    /// it waited for. Markers, events, timings and signals behind it then fail with that error, as
    /// do those of a stream that waits for one of them. Call this on each such stream, once you have
    /// discarded that work's output. What was queued before the call still fails, and a wait that
    /// has not ended yet can still break.
    ///
    /// ```
    /// use cuda_event::{Completion, Context, ErrorKind, Stream, StreamExt};
    /// use std::time::Duration;
    ///
    /// let stream = Stream::non_blocking(&Context::primary(0)?)?;
    /// let _never_opened = stream.hold(Duration::from_millis(1))?;
    /// assert_eq!(stream.mark()?.wait().unwrap_err().kind(), ErrorKind::GateExpired);
    /// stream.clear_broken_waits()?;
    /// stream.mark()?.wait()?;
    /// # Ok::<(), cuda_event::Error>(())
    /// ```
    fn clear_broken_waits(&self) -> Result<(), Error> {
        let stream = self.as_stream();
        let _entered = stream.enter()?;
        stream.refuse_capture("clear_broken_waits")?;
        stream.forget_broken_waits()
    }
}

impl<S: AsStream + ?Sized> StreamExt for S {}
