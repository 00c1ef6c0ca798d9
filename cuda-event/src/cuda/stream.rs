//! Streams: ours, borrowed, and the default ones.

use super::context::pool::StreamState;
use super::context::{Context, foreign_streams};
use super::driver::{Entered, Handle, Owner, PeerContext, context_id};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{
    CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUstream, CUstream_flags, CUstreamCaptureStatus,
};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

/// Anything that can lend a CUDA stream. [`StreamExt`](crate::StreamExt) has the operations.
///
/// Implement it for your own stream type with [`BorrowedStream::from_raw`].
pub trait AsStream {
    /// Borrows the stream.
    fn as_stream(&self) -> BorrowedStream<'_>;

    /// Returns something that keeps this stream alive for any thread, if the type can.
    ///
    /// With it, a profiler's watchdog can ask whether the stream has work, and so tell a stuck
    /// device from a stuck host. A borrow will not do, since leaking it would go unnoticed.
    fn share_stream(&self) -> Option<Arc<dyn AsStream + Send + Sync>> {
        None
    }

    /// Lets a type that is shared through an `Arc` give that `Arc`.
    #[doc(hidden)]
    fn share_arc(self: Arc<Self>) -> Option<Arc<dyn AsStream + Send + Sync>> {
        self.share_stream()
    }
}

/// A stream that we own. Dropping it returns at once, and its queued work still runs.
#[doc(alias = "CUstream", alias = "cudaStream_t", alias = "cv::cuda::Stream")]
#[doc(alias = "cuStreamDestroy", alias = "cudaStreamDestroy")]
pub struct Stream {
    raw: Handle<CUstream>,
    state: Arc<StreamState>,
    context: Context,
    owner: Arc<StreamOwner>,
}

impl Stream {
    /// Creates a stream that synchronises with the default stream, as `cudaStreamCreate` does.
    #[doc(alias = "cuStreamCreate", alias = "cudaStreamCreate", alias = "Stream::Stream")]
    pub fn new(context: &Context) -> Result<Self, Error> {
        Self::create(context, CUstream_flags::CU_STREAM_DEFAULT)
    }

    /// Creates a stream that ignores the default stream.
    #[doc(alias = "CU_STREAM_NON_BLOCKING", alias = "cudaStreamNonBlocking")]
    pub fn non_blocking(context: &Context) -> Result<Self, Error> {
        Self::create(context, CUstream_flags::CU_STREAM_NON_BLOCKING)
    }

    fn create(context: &Context, flags: CUstream_flags) -> Result<Self> {
        let _entered = context.enter()?;
        let mut raw = null_mut();
        // SAFETY: the pointer is to a local, and a live context is current.
        unsafe { driver!(cuStreamCreate(&mut raw, flags.0)) }?;
        // SAFETY: the stream is new, and in that context.
        Ok(unsafe { Self::from_raw(context, raw) })
    }

    /// Takes ownership of a `CUstream` or a `cudaStream_t`, which are the same type.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream created in `context` that nothing else will destroy. The default
    /// streams can only be borrowed.
    pub unsafe fn from_raw(context: &Context, raw: CUstream) -> Self {
        let state = StreamState::new(context.state().pool.clone(), Some(context.owner()));
        // SAFETY: the caller gives the stream away.
        let owner = unsafe { StreamOwner::new(context, raw) };
        Self { raw: Handle(raw), state, context: context.clone(), owner }
    }

    /// Gives the handle away. The caller must destroy it, once nothing from
    /// [`share_stream`](AsStream::share_stream) is left, and keep its context alive until then.
    #[must_use = "the stream leaks unless it is destroyed"]
    pub fn into_raw(self) -> CUstream {
        self.owner.destroys.store(false, Ordering::Relaxed);
        self.raw.0
    }

    /// Returns the driver's handle, which is valid while `self` is.
    #[inline]
    #[doc(alias = "cudaPtr", alias = "getStream")]
    pub fn as_raw(&self) -> CUstream {
        self.raw.0
    }

    /// Returns the stream's context.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("raw", &self.raw).field("context", &self.context).finish()
    }
}

/// Keeps a stream and its context alive.
struct StreamOwner {
    raw: Handle<CUstream>,
    context: Context,
    destroys: AtomicBool,
}

impl StreamOwner {
    /// # Safety
    ///
    /// `raw` must be the legacy stream, or a stream of `context` that nothing else will destroy.
    unsafe fn new(context: &Context, raw: CUstream) -> Arc<Self> {
        let destroys = (raw != CU_STREAM_LEGACY).into();
        Arc::new(Self { raw: Handle(raw), context: context.clone(), destroys })
    }
}

impl AsStream for StreamOwner {
    fn as_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: `self` keeps both alive.
        unsafe { BorrowedStream::from_raw(&self.context, self.raw.0) }
    }
}

impl Drop for StreamOwner {
    fn drop(&mut self) {
        if *self.destroys.get_mut() && !crate::os::fork::in_child() {
            self.context.forget_stream(self.raw.0);
        }
        if *self.destroys.get_mut() && !self.context.was_reset() {
            // SAFETY: we own the handle, and its context is still held.
            let _ = unsafe { driver!(cuStreamDestroy(self.raw.0)) };
        }
    }
}

/// A stream that something else owns.
///
/// ```compile_fail,E0515
/// use cuda_event::{AsStream, BorrowedStream, Stream};
///
/// fn outlive_the_owner(stream: Stream) -> BorrowedStream<'static> {
///     stream.as_stream()
/// }
/// ```
#[derive(Clone, Copy)]
pub struct BorrowedStream<'a> {
    raw: Handle<CUstream>,
    origin: StreamOrigin<'a>,
}

/// What keeps a borrowed stream's context alive.
#[derive(Clone, Copy)]
enum StreamOrigin<'a> {
    Ours(&'a Stream),
    /// With a thread, it is that thread's own default stream, which no other can reach.
    Context(&'a Context, Option<ThreadId>),
    #[cfg_attr(not(any(feature = "cudarc-0_19", feature = "cuda-core-0_5")), expect(dead_code))]
    Peer {
        context: &'a dyn PeerContext,
        /// It is the per-thread handle, which the other crate lets any thread use. The work may
        /// have been queued on another thread, whose stream we cannot reach from this one.
        thread_is_unknown: bool,
    },
}

impl<'a> BorrowedStream<'a> {
    /// Borrows a `CUstream` or a `cudaStream_t`, which are the same type.
    ///
    /// Null, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD` mean those streams of `context`.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream of `context` that is valid for the whole lifetime.
    #[inline]
    #[doc(alias = "wrapStream")]
    pub unsafe fn from_raw(context: &'a Context, raw: CUstream) -> Self {
        Self { raw: Handle(raw), origin: StreamOrigin::Context(context, None) }
    }

    /// # Safety
    ///
    /// As for `from_raw`.
    #[cfg(any(feature = "cudarc-0_19", feature = "cuda-core-0_5"))]
    pub(crate) unsafe fn of_peer(context: &'a dyn PeerContext, raw: CUstream) -> Self {
        let thread_is_unknown = raw == CU_STREAM_PER_THREAD;
        Self { raw: Handle(raw), origin: StreamOrigin::Peer { context, thread_is_unknown } }
    }

    /// Returns the driver's handle.
    #[inline]
    pub fn as_raw(self) -> CUstream {
        self.raw.0
    }

    /// Allows another crate's per-thread handle, in a call that queues the work on this thread.
    #[inline]
    pub(crate) fn on_this_thread(mut self) -> Self {
        if let StreamOrigin::Peer { thread_is_unknown, .. } = &mut self.origin {
            *thread_is_unknown = false;
        }
        self
    }

    /// Fails if the handle may not mean the stream that the caller has in mind.
    pub(crate) fn check_thread(self) -> Result<()> {
        let advice = match self.origin {
            StreamOrigin::Context(_, Some(owner)) if owner != thread::current().id() => {
                "it was used on another thread than its own; use a Stream instead"
            }
            StreamOrigin::Peer { thread_is_unknown: true, .. } => {
                "this handle is a different stream on each thread, and the work may have been \
                 queued on another; use Context::per_thread_stream() on the thread that launches, \
                 launch inside protect, time or a Benchmark, or use a created stream"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::InvalidArgument, "the per-thread stream", advice))
    }

    /// Whether the handle is a created stream's, rather than a default stream's.
    #[inline]
    pub(crate) fn is_created(self) -> bool {
        // Our own streams are told by their type, so that the test compiles away.
        matches!(self.origin, StreamOrigin::Ours(_))
            || self.raw.0.addr() > CU_STREAM_PER_THREAD.addr()
    }

    /// Makes the context current if the handle is a default stream's, which names none.
    ///
    /// Every use of a stream starts here, so this is also where a wrong thread is refused.
    #[inline]
    pub(crate) fn enter(self) -> Result<Option<Entered<'a>>> {
        if self.is_created() { Ok(None) } else { self.enter_context().map(Some) }
    }

    /// Makes the stream's context current, for the calls that need one whatever the stream.
    #[inline(never)]
    pub(crate) fn enter_context(self) -> Result<Entered<'a>> {
        self.check_thread()?;
        let context = match self.origin {
            StreamOrigin::Ours(stream) => stream.context.as_raw(),
            StreamOrigin::Context(context, _) => context.as_raw(),
            StreamOrigin::Peer { context: peer, .. } => peer.raw(),
        };
        // SAFETY: the origin keeps the context alive for 'a.
        unsafe { Entered::new(context) }
    }

    pub(crate) fn context(self) -> Result<Context> {
        match self.origin {
            StreamOrigin::Ours(stream) => Ok(stream.context.clone()),
            StreamOrigin::Context(context, _) => Ok(context.clone()),
            StreamOrigin::Peer { context: peer, .. } => Context::of_peer(peer),
        }
    }

    /// Returns what keeps the context alive, unless the stream's state does.
    #[inline]
    pub(crate) fn context_owner(self) -> Option<Owner> {
        match self.origin {
            StreamOrigin::Ours(_) => None,
            StreamOrigin::Context(context, _) => Some(context.owner()),
            StreamOrigin::Peer { context: peer, .. } => Some(peer.owner()),
        }
    }

    /// Returns what the stream's markers share. The caller has entered the stream, and has seen
    /// that it is not capturing, since asking for its id would invalidate a capture.
    #[inline]
    pub(crate) fn state(self) -> Result<Arc<StreamState>> {
        if let StreamOrigin::Ours(stream) = self.origin {
            return Ok(stream.state.clone());
        }
        let (context_id, id) = (self.context_id()?, self.id()?);
        foreign_streams::recent_or(context_id, id, || {
            let context = self.context()?;
            Ok(context.state().foreign_streams.get(id, &context.state().pool))
        })
    }

    #[inline]
    pub(crate) fn context_id(self) -> Result<u64> {
        match self.origin {
            StreamOrigin::Ours(stream) => Ok(stream.state.context_id()),
            StreamOrigin::Context(context, _) => Ok(context.state().id),
            // SAFETY: the peer keeps its context alive.
            StreamOrigin::Peer { context: peer, .. } => unsafe { context_id(peer.raw()) },
        }
    }

    /// Returns the driver's id for the stream. The caller has done as for `state`.
    #[inline]
    pub(crate) fn id(self) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the stream is borrowed from its keeper, and the pointer is to a local.
        unsafe { driver!(cuStreamGetId(self.raw.0, &mut id)) }.map(|()| id)
    }

    /// Returns whether the stream is in a capture. The caller has entered the stream.
    #[inline]
    pub(crate) fn capturing(self) -> Result<bool> {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is borrowed from its keeper, and the pointer is to a local.
        unsafe { driver!(cuStreamIsCapturing(self.as_raw(), &mut status)) }?;
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Fails if the stream is in a capture. The caller has entered the stream.
    #[inline]
    pub(crate) fn refuse_capture(self, call: &'static str) -> Result<()> {
        if self.capturing()? {
            let advice = "the stream is being captured into a graph; \
                          use an Event or wait_stream there, or end the capture first";
            return Err(Error::new(ErrorKind::Capturing, call, advice));
        }
        Ok(())
    }
}

impl fmt::Debug for BorrowedStream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BorrowedStream").field(&self.raw).finish()
    }
}

/// The calling thread's own default stream, from [`Context::per_thread_stream`].
///
/// On another thread it would mean another stream, so it cannot be sent there:
///
/// ```compile_fail,E0277
/// fn send(context: &cuda_event::Context) -> impl Send {
///     context.per_thread_stream()
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct PerThreadStream<'a> {
    context: &'a Context,
    _this_thread: PhantomData<*const ()>,
}

impl Context {
    /// Returns the legacy default stream.
    ///
    /// Work on it follows earlier work in the context's blocking streams, and holds their later
    /// work. Non-blocking streams are left out.
    #[doc(alias = "CU_STREAM_LEGACY", alias = "cudaStreamLegacy", alias = "Null")]
    pub fn default_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: every context has this stream.
        unsafe { BorrowedStream::from_raw(self, CU_STREAM_LEGACY) }
    }

    /// Returns the calling thread's own default stream.
    ///
    /// It is the stream that another crate's per-thread handle, such as candle's default, means on
    /// this thread. Launch through that handle, and mark this before the next `.await`.
    #[doc(alias = "CU_STREAM_PER_THREAD", alias = "cudaStreamPerThread")]
    pub fn per_thread_stream(&self) -> PerThreadStream<'_> {
        PerThreadStream { context: self, _this_thread: PhantomData }
    }
}

impl AsStream for Stream {
    #[inline]
    fn as_stream(&self) -> BorrowedStream<'_> {
        BorrowedStream { raw: Handle(self.as_raw()), origin: StreamOrigin::Ours(self) }
    }

    fn share_stream(&self) -> Option<Arc<dyn AsStream + Send + Sync>> {
        Some(self.owner.clone())
    }
}

impl AsStream for BorrowedStream<'_> {
    #[inline]
    fn as_stream(&self) -> BorrowedStream<'_> {
        *self
    }

    fn share_stream(&self) -> Option<Arc<dyn AsStream + Send + Sync>> {
        match self.origin {
            StreamOrigin::Ours(stream) => stream.share_stream(),
            _ if self.raw.0.addr() > CU_STREAM_LEGACY.addr() => None,
            // SAFETY: every context has this stream.
            _ => Some(unsafe { StreamOwner::new(&self.context().ok()?, CU_STREAM_LEGACY) }),
        }
    }
}

impl AsStream for PerThreadStream<'_> {
    fn as_stream(&self) -> BorrowedStream<'_> {
        let origin = StreamOrigin::Context(self.context, Some(thread::current().id()));
        BorrowedStream { raw: Handle(CU_STREAM_PER_THREAD), origin }
    }
}

macro_rules! through_pointer {
    ($($pointer:ty, |$this:ident| $share:expr;)*) => {$(
        impl<T: AsStream + ?Sized> AsStream for $pointer {
            #[inline]
            fn as_stream(&self) -> BorrowedStream<'_> {
                (**self).as_stream()
            }

            fn share_stream(&self) -> Option<Arc<dyn AsStream + Send + Sync>> {
                let $this = self;
                $share
            }
        }
    )*};
}

through_pointer! {
    &T, |pointer| T::share_stream(pointer);
    &mut T, |pointer| T::share_stream(pointer);
    Box<T>, |pointer| T::share_stream(pointer);
    Rc<T>, |pointer| T::share_stream(pointer);
    Arc<T>, |pointer| T::share_arc(pointer.clone());
}
