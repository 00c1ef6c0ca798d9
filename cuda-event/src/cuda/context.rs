//! A context, kept alive by everything that is made in it.

use super::driver::{
    Entered, Handle, MappedPages, Owner, PeerContext, context_id, current_context, current_device,
    relax_this_thread, was_reset,
};
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::os::threads::stop_at_exit;
use crate::sys::{CUcontext, CUdevice};
use crate::wait;
use registry::ContextState;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{fmt, ptr};

mod extras;
pub(crate) mod foreign_streams;
pub(crate) mod pool;
pub(crate) mod registry;

/// The first driver with context and stream identities.
const OLDEST_DRIVER: i32 = 12_000;

static STOPS_AT_EXIT: AtomicBool = AtomicBool::new(false);

/// A CUDA context. Clones share it, and its streams, events and markers keep it alive.
///
/// Nothing in this crate needs the context to be current, or changes which one is. After
/// `cudaDeviceReset`, what was made before may still be dropped, but not used.
#[derive(Clone)]
#[doc(alias = "CUcontext")]
pub struct Context(Arc<Inner>);

struct Inner {
    state: Arc<ContextState>,
    claim: ContextOwnership,
}

/// What keeps the driver's context alive.
enum ContextOwnership {
    Primary(CUdevice),
    /// The caller of `from_raw` has promised to keep it alive.
    Promised,
    Peer {
        _owner: Owner,
    },
}

impl Context {
    /// Retains the primary context of a device: the one that the runtime and most libraries use.
    ///
    /// # Errors
    ///
    /// [`NoDriver`](ErrorKind::NoDriver), [`DriverTooOld`](ErrorKind::DriverTooOld) or
    /// [`NoSuchDevice`](ErrorKind::NoSuchDevice).
    #[doc(alias = "cuDevicePrimaryCtxRetain", alias = "cudaSetDevice", alias = "setDevice")]
    pub fn primary(device: usize) -> Result<Self, Error> {
        start_driver()?;
        let mut count = 0;
        let mut handle = 0;
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuDeviceGetCount(&mut count)) }?;
        let Some(ordinal) = i32::try_from(device).ok().filter(|ordinal| *ordinal < count) else {
            let advice = format!(
                "there is no device {device}: the driver sees {count}, numbered from 0; \
                 check CUDA_VISIBLE_DEVICES"
            );
            return Err(Error::new(ErrorKind::NoSuchDevice, "Context::primary", advice));
        };
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuDeviceGet(&mut handle, ordinal)) }?;
        Self::retain(handle)
    }

    /// Retains the primary context that this thread chose with `cudaSetDevice`, or device 0's.
    ///
    /// # Errors
    ///
    /// [`WrongContext`](ErrorKind::WrongContext) if the current context is not a primary one,
    /// since nothing could keep it alive.
    #[doc(alias = "cuCtxGetCurrent", alias = "cudaGetDevice", alias = "getDevice")]
    pub fn current() -> Result<Self, Error> {
        start_driver()?;
        let current = current_context()?;
        if current.is_null() {
            return Self::primary(0);
        }
        let device = current_device()?;
        let mut flags = 0;
        let mut started = 0;
        // SAFETY: the pointers are to locals.
        unsafe { driver!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut started)) }?;
        // Retaining would start the primary context, which is slow. If it is stopped and the
        // current context is running, they differ. After a reset, both are stopped.
        // SAFETY: null asks about the current context.
        let may_be_primary = started != 0 || unsafe { context_id(ptr::null_mut()) }.is_err();
        let primary = may_be_primary.then(|| Self::retain(device)).transpose()?;
        primary.filter(|primary| primary.as_raw() == current).ok_or_else(|| {
            let advice = "the current context is not a primary one; use Context::from_raw";
            Error::new(ErrorKind::WrongContext, "Context::current", advice)
        })
    }

    /// Uses a context that something else owns. It is never destroyed by this crate.
    ///
    /// # Safety
    ///
    /// `raw` must be a valid context until everything made from the result is gone: its clones,
    /// streams, events, markers, gates, futures and profilers, and its callbacks and kept values.
    /// A graph lets go of its events some time after it is destroyed, so for graphs use
    /// [`from_raw_with_owner`](Self::from_raw_with_owner).
    pub unsafe fn from_raw(raw: CUcontext) -> Result<Self, Error> {
        Self::adopted(raw, ContextOwnership::Promised)
    }

    /// Uses a context that `owner` keeps alive. The owner is dropped after the last use, which may
    /// be on the callback thread.
    ///
    /// # Safety
    ///
    /// `raw` must be a valid context until `owner` is dropped.
    pub unsafe fn from_raw_with_owner(
        raw: CUcontext,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the owner.
        let _owner = unsafe { Owner::foreign(Arc::new(owner), raw) };
        Self::adopted(raw, ContextOwnership::Peer { _owner })
    }

    fn adopted(raw: CUcontext, claim: ContextOwnership) -> Result<Self> {
        if raw.is_null() {
            let advice = "the handle is null; Context::current gives the thread's context";
            return Err(Error::new(ErrorKind::InvalidArgument, "Context::from_raw", advice));
        }
        start_driver()?;
        Self::claimed(raw, claim)
    }

    pub(crate) fn of_peer(peer: &dyn PeerContext) -> Result<Self> {
        fork::watch();
        Self::claimed(peer.raw(), ContextOwnership::Peer { _owner: peer.owner() })
    }

    fn retain(device: CUdevice) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuDevicePrimaryCtxRetain(&mut raw, device)) }?;
        Self::claimed(raw, ContextOwnership::Primary(device))
    }

    fn claimed(raw: CUcontext, claim: ContextOwnership) -> Result<Self> {
        // SAFETY: `claim` keeps the context alive.
        let state = unsafe { ContextState::of(Handle(raw)) }?;
        stop_at_exit(&STOPS_AT_EXIT);
        wait::before_callbacks(relax_this_thread);
        if claim.keeps_pool() {
            state.add_user();
        }
        Ok(Self(Arc::new(Inner { state, claim })))
    }

    /// Returns the driver's handle, which is valid while `self` is.
    #[inline]
    pub fn as_raw(&self) -> CUcontext {
        self.0.state.raw.0
    }

    #[inline]
    pub(crate) fn state(&self) -> &ContextState {
        &self.0.state
    }

    /// Whether a reset has destroyed the context, and all that was made in it.
    #[inline]
    pub(crate) fn was_reset(&self) -> bool {
        // SAFETY: `self` keeps the context alive.
        unsafe { was_reset(self.state().raw, self.state().id) }
    }

    /// Maps at least `bytes` of host memory, for as long as the driver's context lives.
    pub(crate) fn map_pages(&self, bytes: usize) -> Result<Arc<MappedPages>> {
        let _entered = self.enter()?;
        let pages = Arc::new(MappedPages::register(bytes)?);
        unpoisoned(self.state().mapped.lock()).push(pages.clone());
        Ok(pages)
    }

    #[inline]
    pub(crate) fn owner(&self) -> Owner {
        Owner::ours(self.0.clone())
    }

    #[inline]
    pub(crate) fn enter(&self) -> Result<Entered<'_>> {
        // SAFETY: the guard borrows `self`, which keeps the context alive.
        unsafe { Entered::new(self.as_raw()) }
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.state().id == other.state().id
    }
}

impl Eq for Context {}

impl Hash for Context {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.state().id.hash(hasher);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.as_raw()).finish()
    }
}

impl ContextOwnership {
    /// Whether the pool of events is emptied when the last such claim goes. Another crate's context
    /// is claimed anew for each marker, and the pool must outlast those claims.
    fn keeps_pool(&self) -> bool {
        !matches!(self, Self::Peer { .. })
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let claim = std::mem::replace(&mut self.claim, ContextOwnership::Promised);
        if fork::in_child() {
            return std::mem::forget(claim);
        }
        if claim.keeps_pool() {
            self.state.remove_user();
        }
        // The last release of a primary context waits for the device, which the reactor must not.
        wait::drop_off_reactor(claim);
    }
}

impl Drop for ContextOwnership {
    fn drop(&mut self) {
        if let Self::Primary(device) = *self {
            // SAFETY: this balances the retain that made the claim.
            let _ = unsafe { driver!(cuDevicePrimaryCtxRelease(device)) };
        }
    }
}

fn start_driver() -> Result<()> {
    let mut version = 0;
    // SAFETY: the only pointer is to a local.
    unsafe { driver!(cuInit(0)).and_then(|()| driver!(cuDriverGetVersion(&mut version))) }?;
    fork::watch();
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        let advice = format!("the driver has CUDA {major}.{minor}; install one with 12.0 or later");
        return Err(Error::new(ErrorKind::DriverTooOld, "cuDriverGetVersion", advice));
    }
    Ok(())
}
