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
    /// The context that ends if the call succeeds.
    pub certain: Option<Handle>,
    /// Primary contexts that end if theirs was the last claim.
    released: Vec<&'static Context>,
    pauses: Vec<Counted<'static>>,
    _claims: Vec<ClaimsLock>,
}

impl MayEnd {
    /// # Safety
    ///
    /// `ending` must hold the arguments of the call under way.
    pub unsafe fn new(ending: Ending) -> Self {
        let _claims = match ending {
            Ending::Context(_) | Ending::Reset(_) => Vec::new(),
            Ending::Release(device) => vec![lock_claims(device)],
            Ending::Green(_) => CLAIMS.each().collect(),
        };
        let primary = |device| Context::find(driver::primary_context(device)?);
        let (certain, released) = match ending {
            Ending::Context(context) => (Some(Handle::of(context)), Vec::new()),
            Ending::Reset(device) => (driver::primary_context(device), Vec::new()),
            Ending::Release(device) => (None, Vec::from_iter(primary(device))),
            Ending::Green(green) => {
                let mut all = Context::all();
                all.retain(|it| driver::primary_context(it.device) == Some(it.handle));
                // SAFETY: the caller vouches for the handle.
                (unsafe { driver::context_of_green(green) }, all)
            }
        };
        Self { certain, released, pauses: Vec::new(), _claims }
    }

    /// Call this just before the driver's call.
    pub fn pause(&mut self) {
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
