//! Finds the queue of a stream's handle.
//!
//! A created stream gets its queue when it is created, and a default stream when it is first used.
//! So we never give the driver a handle that the program has made up.

use super::context::Context;
use super::queue::Queue;
use super::stream_id::StreamId;
use crate::driver::{self, Handle};
use crate::sync::lock;
use cuda_event::sys::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUstream, CUstream_flags};
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock, Mutex};

static OPEN: LazyLock<Mutex<FxHashMap<StreamId, Arc<Queue>>>> = LazyLock::new(Mutex::default);

/// Returns `None` for a default stream, if the thread has no context.
#[inline]
pub fn id_of(stream: CUstream) -> Option<StreamId> {
    Some(if stream == CU_STREAM_LEGACY {
        StreamId::Legacy { context: driver::current_context()? }
    } else if stream == CU_STREAM_PER_THREAD {
        // SAFETY: this call has no conditions.
        let thread = unsafe { libc::pthread_self() };
        StreamId::PerThread { context: driver::current_context()?, thread }
    } else {
        StreamId::Created(Handle::of(stream))
    })
}

pub fn find(id: StreamId) -> Option<Arc<Queue>> {
    lock(&OPEN).get(&id).cloned()
}

/// `id` must be what [`id_of`] gave for `stream`, in the call under way.
pub fn queue_of(id: StreamId, stream: CUstream) -> Option<Arc<Queue>> {
    let known = find(id);
    if known.is_some() || matches!(id, StreamId::Created(_)) {
        return known;
    }
    // SAFETY: a default stream is alive while its context is.
    let queue = unsafe { (!driver::is_capturing(stream)).then(|| new_queue(id, stream, true))? }?;
    Some(lock(&OPEN).entry(id).or_insert(queue).clone())
}

/// # Safety
///
/// The stream must be one that the call under way has created.
pub unsafe fn created(stream: CUstream, flags: u32) {
    let id = StreamId::Created(Handle::of(stream));
    let is_blocking = flags & CUstream_flags::CU_STREAM_NON_BLOCKING.0 == 0;
    close(id);
    // SAFETY: the caller vouches for the stream.
    if let Some(queue) = unsafe { new_queue(id, stream, is_blocking) } {
        lock(&OPEN).insert(id, queue);
    }
}

/// # Safety
///
/// The stream must be alive, and not capturing.
unsafe fn new_queue(id: StreamId, stream: CUstream, is_blocking: bool) -> Option<Arc<Queue>> {
    // SAFETY: the caller vouches for the stream, and so for its context.
    unsafe {
        let (context, owner) = driver::contexts_of(stream)?;
        Some(Queue::new(id, Handle::of(stream), Context::of(context)?, owner, is_blocking))
    }
}

pub fn close(id: StreamId) {
    lock(&OPEN).remove(&id).inspect(|queue| queue.close());
}

pub fn close_all_in(context: Handle) {
    lock(&OPEN).retain(|_, queue| {
        let stays = !queue.is_in(context);
        if !stays {
            queue.close();
        }
        stays
    });
}
