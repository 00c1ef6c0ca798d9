//! What our objects hold of other people's: driver handles, and peers that own them.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// A driver handle, which any thread may use.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Handle<Raw>(pub Raw);

// SAFETY: the driver's objects are thread-safe, and only the driver follows these pointers.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<*mut T> {}

impl<Raw: fmt::Debug> fmt::Debug for Handle<Raw> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Another crate's object, held so that its handle stays valid.
#[derive(Clone)]
pub(super) struct Owner {
    pub _held: Arc<dyn Send + Sync>,
}

// It is only ever dropped, so a panic cannot show it half changed.
impl UnwindSafe for Owner {}
impl RefUnwindSafe for Owner {}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Owner")
    }
}

/// Another crate's context.
pub(super) trait PeerContext: Sync {
    fn raw(&self) -> crate::sys::CUcontext;
    fn owner(&self) -> Owner;
}
