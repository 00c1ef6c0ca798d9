//! Calls that may end a context, and with it our events and the program's streams.

use super::context::Context;
use super::{captures, events, follower, kernels, streams};
use crate::driver::{self, Handle};
use crate::sync::Counted;
use cuda_event::internal::Shards;
use cuda_event::sys::{CUcontext, CUresult};
use std::ffi::{c_int, c_void};
use std::sync::{LazyLock, MutexGuard};

/// A primary context that starts again has its old handle. So nobody may retain one between its
/// release and our look at whether it has ended.
static CLAIMS: LazyLock<Shards<()>> = LazyLock::new(Shards::default);

pub type ClaimsLock = MutexGuard<'static, ()>;

pub fn lock_claims(device: c_int) -> ClaimsLock {
    CLAIMS.lock(device as usize)
}

#[derive(Clone, Copy)]
pub enum Ending {
    Context(CUcontext),
    Reset(c_int),
    /// Only the last release ends a primary context.
    Release(c_int),
    /// This releases the device's primary context too.
    Green(*mut c_void),
}

/// Keeps us from using the contexts that a call may end, until we know whether it has.
pub struct MayEnd {
    ending: Ending,
    /// The context that ends if the call succeeds.
    pub certain: Option<Handle>,
    /// Primary contexts that end if theirs was the last claim.
    released: Vec<&'static Context>,
    pauses: Vec<Counted<'static>>,
    claims: Vec<ClaimsLock>,
}

impl MayEnd {
    /// # Safety
    ///
    /// `ending` must hold the arguments of the call under way.
    pub unsafe fn new(ending: Ending) -> Self {
        let certain = match ending {
            Ending::Context(context) => Some(Handle::of(context)),
            Ending::Reset(device) => driver::primary_context(device),
            Ending::Release(_) => None,
            // SAFETY: the caller vouches for the handle.
            Ending::Green(green) => unsafe { driver::context_of_green(green) },
        };
        Self { ending, certain, released: Vec::new(), pauses: Vec::new(), claims: Vec::new() }
    }

    /// Call this just before the driver's call, once nothing else is to be waited for.
    pub fn pause(&mut self) {
        match self.ending {
            Ending::Context(_) | Ending::Reset(_) => {}
            Ending::Release(device) => {
                self.claims.push(lock_claims(device));
                self.released.extend(driver::primary_context(device).and_then(Context::find));
            }
            Ending::Green(_) => {
                self.claims.extend(CLAIMS.each());
                self.released = Context::all();
                self.released.retain(|it| driver::primary_context(it.device) == Some(it.handle));
            }
        }
        for context in self.released.iter().copied().chain(self.certain.and_then(Context::find)) {
            self.pauses.extend([context.records.pause(), context.questions.pause()]);
        }
    }

    pub fn finish(self, result: CUresult) {
        // A context that has had a fault reports it, and ends all the same.
        let was_refused = [
            CUresult::CUDA_ERROR_INVALID_CONTEXT,
            CUresult::CUDA_ERROR_INVALID_VALUE,
            CUresult::CUDA_ERROR_NOT_PERMITTED,
        ]
        .contains(&result);
        self.certain.filter(|_| !was_refused).into_iter().for_each(forget);
        let ended = self.released.iter().filter(|it| !driver::has_primary_context(it.device));
        ended.for_each(|context| forget(context.handle));
    }
}

fn forget(context: Handle) {
    Context::find(context).inspect(|context| context.end());
    streams::close_all_in(context);
    for queue in follower::busy_queues(|queue| queue.is_in(context)) {
        queue.fail(CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED);
    }
    events::forget_all_in(context);
    captures::end_all_in(context);
    kernels::forget_handles();
}
