//! Finds the context of a raw stream, and the device of the calling thread.

use super::context::Context;
use super::driver::{Entered, context_id, current_context, current_device, is};
use crate::error::{Error, ErrorKind, Result};
use crate::os::lock::unpoisoned;
use crate::sys::{CU_STREAM_PER_THREAD, CUcontext, CUresult, CUstream};
use std::ptr::null_mut;
use std::sync::Mutex;

/// The primary contexts that `of_stream` has met. Recognising one anew takes a dozen driver calls.
static PRIMARIES: Mutex<Vec<Context>> = Mutex::new(Vec::new());

impl Context {
    /// Returns the context of a `CUstream` or a `cudaStream_t`, for
    /// [`BorrowedStream::from_raw`](crate::BorrowedStream::from_raw).
    ///
    /// A primary context is retained for the rest of the process, as the runtime does. Nothing can
    /// retain any other, so the result holds `owner` instead. A green context's stream gives the
    /// primary context, whose events it shares. A default stream's handle gives the current context.
    ///
    /// # Errors
    ///
    /// For a default stream, [`InvalidArgument`](ErrorKind::InvalidArgument) if no context is
    /// current, and [`WrongContext`](ErrorKind::WrongContext) if a green one is.
    ///
    /// # Safety
    ///
    /// `stream` must be valid. Unless its context is a primary or a green one, that context must be
    /// valid until `owner` is dropped.
    #[doc(alias = "cuStreamGetCtx")]
    pub unsafe fn of_stream(
        stream: CUstream,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self, Error> {
        if let Some(primary) = is_default(stream).then(current_primary).flatten() {
            return Ok(primary);
        }
        // SAFETY: the caller vouches for the stream, and a live stream has a live context.
        let raw = unsafe { regular_context_of(stream) }?;
        // SAFETY: as above. A reset keeps a context's handle, so its id is compared.
        let id = unsafe { context_id(raw) }?;
        if let Some(known) = unpoisoned(PRIMARIES.lock()).iter().find(|it| it.state().id == id) {
            return Ok(known.clone());
        }
        // SAFETY: as above, and the guard ends with this statement.
        let primary = unsafe { Entered::new(raw) }.and_then(|_entered| Self::current());
        if primary.as_ref().is_err_and(|error| error.kind() == ErrorKind::WrongContext) {
            // SAFETY: the caller vouches for the owner.
            return unsafe { Self::from_raw_with_owner(raw, owner) };
        }
        let primary = primary?;
        let mut primaries = unpoisoned(PRIMARIES.lock());
        primaries.retain(|known| known.as_raw() != raw);
        primaries.push(primary.clone());
        Ok(primary)
    }

    /// Returns the device of the calling thread's current context, or `None` if it has no context.
    #[doc(alias = "cuCtxGetDevice")]
    pub fn current_device() -> Result<Option<usize>, Error> {
        // A context that another thread has destroyed stays current here.
        let no_context = [
            CUresult::CUDA_ERROR_NOT_INITIALIZED,
            CUresult::CUDA_ERROR_INVALID_CONTEXT,
            CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED,
        ];
        match current_device() {
            Err(error) if no_context.into_iter().any(|code| is(&error, code)) => Ok(None),
            device => Ok(Some(device? as usize)),
        }
    }
}

fn is_default(stream: CUstream) -> bool {
    stream.addr() <= CU_STREAM_PER_THREAD.addr()
}

/// Returns the current context, if it is one of `PRIMARIES`. That is quicker than asking a stream.
fn current_primary() -> Option<Context> {
    let raw = current_context().ok()?;
    let known = unpoisoned(PRIMARIES.lock()).iter().find(|it| it.as_raw() == raw).cloned();
    known.filter(|it| !it.was_reset())
}

/// Returns the stream's context, or for a green context's stream, the primary one.
///
/// # Safety
///
/// `stream` must be valid.
unsafe fn regular_context_of(stream: CUstream) -> Result<CUcontext> {
    let is_default = is_default(stream);
    if is_default && current_context()?.is_null() {
        let advice = "a default stream's handle names no context, and this thread has none current";
        return Err(Error::new(ErrorKind::InvalidArgument, "Context::of_stream", advice));
    }
    let mut regular = null_mut();
    let mut green = null_mut();
    // SAFETY: the caller vouches for the stream, and the pointers are to locals.
    unsafe {
        driver!(cuStreamGetCtx_v2(stream, &mut regular, &mut green)).or_else(|error| {
            // The older call refuses only a kind of stream that came with the newer one, in 12.5.
            let is_missing = error.kind() == ErrorKind::DriverTooOld;
            if is_missing { driver!(cuStreamGetCtx(stream, &mut regular)) } else { Err(error) }
        })
    }?;
    // Reaching that stream takes the green context itself, which its owner destroys without telling
    // us, and which cuda.h lets only one thread have current at a time.
    if is_default && !green.is_null() {
        let advice = "a green context is current, so a default stream's handle does not mean the \
                      device's default stream; queue the work in a stream created for the green \
                      context, such as PyTorch's GreenContext.Stream(), and pass that";
        return Err(Error::new(ErrorKind::WrongContext, "Context::of_stream", advice));
    }
    Ok(regular)
}
